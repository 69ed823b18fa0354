/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>

/* Reads the command line of srun, sbatch or salloc, since SPANK does not expose their own options.
 * Valid in init_post_opt, when `optind` marks the user's command. */

/* The whole command line; only srun_argv.c sets these. */
extern int argument_count;
extern char **arguments;

/* The value of the last --NAME=VALUE, --NAME VALUE, -LVALUE or -L VALUE; or NULL. `letter` may be
 * 0. For a flag that takes no value, only whether the result is NULL has a meaning. */
const char *srun_argv_find(const char *name, char letter);

/* Whether an argument before index `end` starts with `prefix`. It works in any hook. */
bool srun_argv_has_prefix(const char *prefix, int end);

/* Whether this srun makes a job of its own, and not a step of one that exists. */
bool srun_argv_makes_job(void);

/* Whether the command line has several components, joined by ":". */
bool srun_argv_is_heterogeneous(void);
