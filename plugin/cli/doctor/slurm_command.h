/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Runs one of Slurm's commands from PATH with a timeout, and reports its first error message. */

#include <sys/types.h>

#include "common/text/error.h"
#include "common/text/text.h"

/* Runs a short command. Returns its stdout and stderr, for the caller to free, or NULL. */
char *slurm_command_run(const char *const *argv, struct error *error);

/* A command that is read and written to while it runs. It stays in the caller's process group, so
 * that Ctrl-C reaches it. */
struct slurm_command {
    const char *name;
    pid_t pid;
    int input;          /* its stdin */
    int output;         /* its stdout and stderr */
    struct text buffer; /* all its output so far */
    size_t offset;      /* of the next line in `buffer` */
};

int slurm_command_start(struct slurm_command *command, const char *const *argv,
                        struct error *error);

/* The next line, which ends in a newline and is valid until the next call. NULL at the end of the
 * output, or when the steady clock reaches `deadline`. */
const char *slurm_command_read_line(struct slurm_command *command, int64_t deadline);

/* Closes its stdin, kills it unless it exits by `deadline`, and frees `command`. Fails unless it
 * exited with 0. */
int slurm_command_finish(struct slurm_command *command, int64_t deadline, struct error *error);
