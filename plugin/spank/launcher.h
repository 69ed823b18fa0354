/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>
#include <stdbool.h>

#include "common/options/settings.h"

/* The plugin's side of smesh-launcher. It execs the launcher in place of an srun, sbatch or salloc
 * that needs restarts, spares or bundles, and serves the launcher in the commands that it runs. */

/* In slurm_spank_init, before Slurm parses its options: gives a job with spares --no-kill. */
void launcher_init(void);

/* Last in init_post_opt. Returns only if this command is to submit its job or step itself. */
void launcher_exec_if_needed(const struct settings *settings, bool is_mesh);

/* First in local_user_init: tells the launcher that the step was granted. Never returns in an srun
 * that only holds an allocation. */
void launcher_step_granted(void);

/* In task_init: applies the launcher's changes to a rank's environment. */
void launcher_set_variables(spank_t spank);
