/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>

#include "common/options/site.h"

/* Hints are what a new job tells the scheduler plugins: its bundles, its TTL and the nodes to
 * avoid. They travel in the job's SPANK environment. */

/* For srun's slurm_spank_init. If the job asked for the totals of its bundles, its --gpus is not
 * meant for any single step, so srun must not inherit it. */
void scheduler_hints_init(void);

/* Sets the hints of a new job, and warns of options that this site's scheduler cannot apply. */
void scheduler_hints_submit(spank_t spank, const struct settings *settings, const struct site *site,
                            bool is_mesh);
