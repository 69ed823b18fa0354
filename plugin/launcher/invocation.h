/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/text/error.h"

enum tool {
    TOOL_SRUN,
    TOOL_SBATCH,
    TOOL_SALLOC
};

/* A command line of srun, sbatch or salloc that can be read and edited, with changes to its
 * environment. Options go by their long names, however the user spelled them; invocation.c lists
 * the names that are known. Running out of memory shows once, in invocation_exec. */
struct invocation;

/* `argv` is a line that Slurm has accepted, whose command or script starts at `command`. */
struct invocation *invocation_parse(enum tool tool, const char *program, char *const *argv,
                                    int command);
struct invocation *invocation_copy(const struct invocation *invocation);
void invocation_destroy(struct invocation *invocation);

/* The same program, with no options and this command, which ends with NULL. */
struct invocation *invocation_bare(const struct invocation *invocation, const char *const *command);

/* The last value that the line gives an option: "" if it has none, NULL if it is absent. */
const char *invocation_value(const struct invocation *invocation, const char *name);

/* The count that an option's value starts with, as in "4" or "1k-2k", kept from 0 to INT32_MAX. It
 * is 0 for NULL. `end`, unless it is NULL, gets what follows. */
int64_t invocation_number(const char *value, char **end);

/* Word `index` of the command, or NULL past its end. */
const char *invocation_word(const struct invocation *invocation, int index);

/* Takes an option off the line. */
void invocation_drop(struct invocation *invocation, const char *name);

/* Adds one word, such as "--nodes=2", after the other options, which it therefore overrides. */
void invocation_add(struct invocation *invocation, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Sets a variable for this invocation alone. NULL unsets it. */
void invocation_setenv(struct invocation *invocation, const char *name, const char *value);

/* Becomes the program. It returns only on failure. */
int invocation_exec(const struct invocation *invocation, struct error *error);
