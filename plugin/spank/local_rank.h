/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>
#include <stdint.h>

/* PyTorch's LOCAL_RANK, which programs use as an index into the GPUs that they can see. */

/* In slurmstepd, before it forks the node's `count` tasks. */
void local_rank_prepare(uint32_t count);

/* In the task with that local id, once it is bound to its GPUs. The tasks that see the same GPUs
 * take them in turn. Without GPUs the result is the local id. */
uint32_t local_rank_choose(spank_t spank, uint32_t local);
