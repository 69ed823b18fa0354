/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>

#include "common/options/site.h"

/* For srun's slurm_spank_init. In a job that asked for totals, --gpus was for no single step, and
 * is not inherited. */
void hints_early(void);

/* Stores with a new job what the scheduler plugins must know of it, and warns of an option that
 * this site's scheduler will not act on. */
void hints_submit(spank_t spank, const struct settings *settings, const struct site *site,
                  bool is_mesh);
