/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <sys/types.h>

#include "common/text/error.h"
#include "common/text/text.h"

/* One of Slurm's commands, run so that it cannot keep us waiting. */
struct tool {
    const char *name;
    pid_t pid;
    int input;           /* its stdin */
    int output;          /* its stdout and stderr */
    struct text said;    /* all of that so far */
    size_t taken;        /* how much tool_line has given */
    char complaint[200]; /* the first error that it printed, or "" */
};

int tool_start(struct tool *tool, const char *const *argv, struct error *error);

/* Its next line, valid until the next call. NULL at its end, or when the steady clock reaches
 * `deadline`. */
const char *tool_line(struct tool *tool, int64_t deadline);

/* Closes its stdin, lets it end by `deadline` or else ends it, and frees all. Fails unless it
 * exited 0. */
int tool_finish(struct tool *tool, int64_t deadline, struct error *error);

/* Runs it for a few seconds at most. Returns its output, for the caller to free, or NULL. */
char *tool_run(const char *const *argv, struct error *error);
