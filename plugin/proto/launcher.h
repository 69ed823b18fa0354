/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "paths.h"

/* How the plugin runs the launcher. The launcher answers through the variables in variables.h.
 *
 *     smesh-launcher srun|sbatch|salloc|advise PROGRAM COMMAND-INDEX SETTINGS ARGV...
 *
 * PROGRAM is the path of the Slurm command, ARGV its whole command line, and COMMAND-INDEX the
 * index in ARGV of the user's command. SETTINGS is from settings_encode. The plugin execs the
 * launcher, except for `advise`: that is a child of an sbatch which reads its script from stdin and
 * so cannot be run again. It only checks the options, and sbatch continues if it exits 0.
 *
 * The launcher also runs itself, as `smesh-launcher sentry JOB INTERVAL` to watch the batch host
 * and as `smesh-launcher suspects print|add TEXT` to touch the state directory. */
#define LAUNCHER (MESH_LIBEXECDIR "/smesh-launcher")
