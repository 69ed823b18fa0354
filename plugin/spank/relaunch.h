/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>
#include <stdbool.h>

#include "common/options/settings.h"

/* Hands srun, sbatch and salloc over to the launcher where the settings need it. */

/* In slurm_spank_init, before Slurm reads its options: gives a job with spares --no-kill. */
void relaunch_early(spank_t spank);

/* Last in init_post_opt. Execs the launcher, or returns 0, or logs a line and returns -1. */
int relaunch_if_needed(spank_t spank, const struct settings *settings, bool is_mesh);

/* First in local_user_init: tells the launcher that the step was granted. In the srun that only
 * holds a job for the launcher, never returns. */
void relaunch_park(spank_t spank);

/* In task_init: gives a rank the variables that the launcher has chosen for it. */
void relaunch_set_variables(spank_t spank);
