/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

#include "plugin/launcher/launch.h"

/* `job_gpus` is from allocation_gpus. */

/* Has `srun` run rank i on seat i of a lease's `placement`, for the first `ranks` seats. Returns
 * the layout, as bundles_place does. */
json_t *seating_arrange(const struct launch *launch, const json_t *placement, size_t ranks,
                        const json_t *job_gpus, struct invocation *srun);

/* Whether ranks on those seats could open their GPUs. Under ConstrainDevices=yes that takes nodes
 * that go together. */
bool seating_opens_gpus(const json_t *placement, size_t ranks, const json_t *job_gpus);

/* Whether Slurm can give one step all its job's GPUs on two nodes where the job has so many. */
bool seating_gpus_go_together(uint32_t count, uint32_t other);

/* A new array of those `nodes` that do not go together with one where the job has `count` GPUs. */
json_t *seating_nodes_unlike(const json_t *nodes, const json_t *job_gpus, uint32_t count);

#define SEATING_UNEVEN_GPUS                                                                        \
    "this site has ConstrainDevices=yes, and Slurm lets a step open GPUs only where its job has "  \
    "the same number on each of its nodes"
