/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/pool/placement.h"
#include "plugin/scheduler/census.h"

/* What the bundles on one node come to, in Slurm's whole units. */
struct portion {
    int node;
    int64_t cpus;
    int64_t memory; /* 0 unless memory goes by bundle */
    int64_t gpus;
};

/* Where a job's bundles go. Start from {0}. */
struct plan {
    struct portion *portions; /* in the order of Slurm's node table */
    size_t count;
};

/* Places the bundles on what the census now supposes, within the job's totals, its least and most
 * nodes and those that it requires. Replaces `plan` only if the answer is FIT_YES. */
enum fit plan_make(struct plan *plan, struct census *census, struct error *why);
void plan_clear(struct plan *plan);

/* Sets `nodes` to those of `count` portions. */
void plan_nodes(const struct portion *portions, size_t count, bitstr_t *nodes);
