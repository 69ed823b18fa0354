/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/pool/placement.h"
#include "plugin/scheduler/free_resources.h"

/* A plan places a job's bundles on the free resources, and sums them by node. */

/* The sum for one node, rounded up to Slurm's whole units. */
struct plan_node {
    int node;
    int64_t cpus;
    int64_t memory; /* 0 unless MEMORY_BY_BUNDLE */
    int64_t gpus;
};

/* Start from {0}. */
struct plan {
    struct plan_node *entries; /* in the order of Slurm's node table */
    size_t count;
};

/* Places the bundles on `avail` with its current assumptions, within the job's totals, node counts
 * and required nodes. Replaces `plan` only if the result is FIT_YES. */
enum fit plan_make(struct plan *plan, struct free_resources *avail, struct error *why);
void plan_clear(struct plan *plan);

/* Sets `nodes` to the nodes of `count` entries. */
void plan_nodes(const struct plan_node *entries, size_t count, bitstr_t *nodes);
