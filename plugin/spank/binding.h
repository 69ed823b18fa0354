/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>
#include <stdint.h>

/* Binds each rank to its bundle. A step on bundles gets all the CPUs and GPUs that its job has on
 * its nodes, and each rank narrows them down to its own entry of ENV_BINDING. */

/* For srun's slurm_spank_init. srun checks a --multi-prog file against the job's task count before
 * the launcher can set the number of bundles, so this unsets that count. */
void binding_init(void);

/* In task_init. Does nothing for a rank without a bundle. Returns 0, or logs an error and -1. */
int binding_apply(spank_t spank, uint32_t rank);
