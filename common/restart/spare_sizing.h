/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/text/error.h"

/* How many nodes and tasks to ask Slurm for when some nodes are spares. 0 means not given. */
struct node_counts {
    int64_t nodes;
    int64_t max_nodes; /* the end of a range such as -N 2-4 */
    int64_t tasks;
    int64_t tasks_per_node;
};

/* Sizes a new job for srun's `own` counts plus `spares` nodes. Each node gets room for the ranks of
 * any other. */
int spare_sizing_job(struct node_counts *job, const struct node_counts *own, int64_t spares,
                     struct error *error);

/* Sizes the step in an existing `job`, as `nodes` and `tasks`. srun's `own` counts are kept, and
 * counts that it would inherit from the job are reduced by the spares. */
int spare_sizing_step(struct node_counts *step, const struct node_counts *own,
                      const struct node_counts *job, int64_t spares, struct error *error);

/* Whether srun's `own` counts are those of the whole `job`, or need more than its working nodes. */
bool spare_sizing_needs_all(const struct node_counts *own, const struct node_counts *job,
                            int64_t spares);

/* The CPUs of node `index` in a SLURM_JOB_CPUS_PER_NODE list such as "4(x2),1"; or 0. */
int64_t spare_sizing_cpus(const char *list, size_t index);
