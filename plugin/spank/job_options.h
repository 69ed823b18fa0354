/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>

#include "common/options/settings.h"

/* --mesh-idle, --mesh-ttl and --mesh-resources belong to the job, and need its controller from the
 * start, whether or not a mesh ever runs. A job without them is left alone. */

/* In init_post_opt of srun, sbatch and salloc. Returns 0, or logs one line and returns -1. */
int job_options_submit(spank_t spank, const struct settings *settings);

/* In task_init of a batch step. */
void job_options_batch(spank_t spank);

/* In local_user_init of every srun. */
void job_options_step(spank_t spank);

/* In task_exit of a batch step whose job has no controller. Says in the job's output that a policy
 * given to sbatch found no mesh to apply to. */
void job_options_unused(spank_t spank);
