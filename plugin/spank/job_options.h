/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>

#include "common/options/settings.h"

/* --mesh-idle, --mesh-ttl and --mesh-resources belong to the job. They need its controller from the
 * start, even if no mesh ever runs. A job without them gets no controller here. */

/* In init_post_opt of srun, sbatch and salloc. Exits if a step tries to change them. */
void job_options_submit(const struct settings *settings);

/* In task_init of a batch step: starts the controller. */
void job_options_batch(spank_t spank);

/* In local_user_init of every srun: under --mesh-idle, reports the step to the controller. */
void job_options_step(spank_t spank);

/* In task_exit of a batch step whose job has no controller. Warns if sbatch was given an option for
 * meshes, since the script ran none. */
void job_options_warn_unused(spank_t spank);
