/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/crew.h"

/* Keeps an attempt's `srun` off the nodes that stand by, and hides them from its ranks. Slurm lays
 * the ranks out, so rank 0 is on the step's first node and no variable of Slurm's is missing. With
 * bundles, which the pool places, it only hides. */
void confine_attempt(const struct launch *launch, const struct crew *crew, struct invocation *srun);
