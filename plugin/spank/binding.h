/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>
#include <stdint.h>

/* A step on bundles gets all that its job has on its nodes, and each rank narrows that down to its
 * own seat. A seat is "CPUS/GPUS;": indexes into the job's CPUs on the node, and Slurm's numbers of
 * the devices. No variable may be longer than 128K, so the seats come in pages: page k is
 * ENV_BINDING with "_k" after it. */

/* For srun's slurm_spank_init. srun checks a --multi-prog file against the job's number of tasks
 * before the launcher can give it the number of bundles, so that number is taken away. */
void binding_early(void);

/* In a task: gives it the role, CPUs and GPUs of its bundle, if it has one. Returns 0, or logs one
 * line and returns -1. */
int binding_apply(spank_t spank, uint32_t rank);
