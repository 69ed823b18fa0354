/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Reads the command line of srun, sbatch or salloc, since SPANK does not expose their own options.
 * Valid in init_post_opt, when `optind` marks the user's command. */

/* The value of the last --NAME=VALUE, --NAME VALUE, -LVALUE or -L VALUE; or NULL. `letter` may be
 * 0. For a flag that takes no value, only whether the result is NULL has a meaning. */
const char *arguments_find(const char *name, char letter);

/* Whether an argument before index `end` starts with `prefix`. With ARGUMENTS_ALL it works in any
 * hook. */
#define ARGUMENTS_ALL INT_MAX
bool arguments_have_prefix(const char *prefix, int end);

/* Whether this srun makes a job of its own, and not a step of one that exists. */
bool arguments_make_job(void);

/* The whole command line. */
char **arguments_all(int *argc);

/* Whether the command line has several components, joined by ":". */
bool arguments_are_heterogeneous(void);
