/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/text/error.h"

/* How many nodes and tasks to ask Slurm for when some nodes are spares. 0 means not given. */
struct headcount {
    int64_t nodes;
    int64_t most_nodes; /* the end of a range such as -N 2-4 */
    int64_t tasks;
    int64_t tasks_per_node;
};

/* The job that holds srun's `own` counts and `spares` nodes more, each of which has room for the
 * ranks of any other. */
int headcount_of_job(struct headcount *job, const struct headcount *own, int64_t spares,
                     struct error *error);

/* The step in a `job` that exists. srun's `own` counts stand; those that it would inherit from the
 * job are reduced. Fills in `nodes` and `tasks`. */
int headcount_of_step(struct headcount *step, const struct headcount *own,
                      const struct headcount *job, int64_t spares, struct error *error);

/* Whether srun's `own` counts are those of the whole `job`, or need more than its working nodes. */
bool headcount_needs_spares(const struct headcount *own, const struct headcount *job,
                            int64_t spares);

/* The CPUs of node `index` in a list as SLURM_JOB_CPUS_PER_NODE has it, "4(x2),1"; or 0. */
int64_t headcount_cpus(const char *list, size_t index);
