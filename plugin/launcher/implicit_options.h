/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/launcher.h"

/* The options that Slurm reads from outside the command line: from variables, from a script's
 * #SBATCH lines, and from files of hosts. */

/* The #SBATCH lines of the launcher's script, for the caller to destroy; NULL if it has none. */
struct cmdline *implicit_options_read_script(const struct launcher *launcher);

/* An option of the new job, by Slurm's precedence: the command line, a variable, the script. */
const char *submit_option(const struct launcher *launcher, const char *name);

/* If the value of `option` has a slash, and so names a file of hosts, replaces it by those hosts,
 * each once. An unreadable or empty file is left for Slurm to report. */
void implicit_options_inline_hostfile(struct cmdline *cmdline, const char *option);
