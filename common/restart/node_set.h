/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/status/rankset.h"

/* Records which of a job's nodes run ranks and which are spares, and chooses replacements.
 *
 * A lost node must be replaced. A node on which two attempts have failed is replaced if a healthy
 * spare is free, and the next attempts show where the fault was. If the ranks then run well, the
 * node was at fault. If they fail on their next node too, the ranks are at fault, and are not moved
 * again. Their next node need not be the spare: Slurm numbers ranks in the order of the nodes. */

/* One node. Read the fields freely. */
struct node {
    char *name;
    bool working;        /* it runs ranks; else it is a spare */
    bool gone;           /* Slurm has taken it from the job. The caller sets it */
    uint32_t rank;       /* its first rank in the last attempt, or RANK_NONE. The caller sets it */
    uint32_t lost;       /* the set's `losses` when it was last found lost, or 0 */
    uint32_t skipped_at; /* the set's `attempts` when it was last skipped */
    uint32_t failures;   /* attempts that were blamed on it */
    int64_t longest_run; /* of those attempts */
    uint32_t moved_rank; /* its former first rank, until the fault is located; else RANK_NONE */
};

/* Start from {0}, and add all nodes first. */
struct node_set {
    struct node *nodes;
    size_t count;
    uint32_t losses;
    uint32_t attempts;
    struct rankset faulty_ranks; /* the first rank of each group that has failed on two nodes */
};

/* `node` was at fault: its ranks have run well on `successor`. */
typedef void node_set_fault_fn(const struct node *node, const struct node *successor, void *arg);

void node_set_clear(struct node_set *set);

/* Returns -1 if memory ran out. */
int node_set_add(struct node_set *set, const char *name, bool working);

struct node *node_set_find(const struct node_set *set, const char *name);

/* Records an attempt that ran for `ran`. `blamed` is the one node on which it failed, or NULL.
 * `on_fault` is called for each replaced node whose ranks have now run well without it: they
 * `succeeded`, or ran for at least a minute and ten times as long as on that node. */
void node_set_record_attempt(struct node_set *set, struct node *blamed, int64_t ran, bool succeeded,
                             node_set_fault_fn *on_fault, void *arg);

void node_set_mark_lost(struct node_set *set, struct node *node);

/* Whether a working node's ranks should move. Before the `last` attempt, one failure is enough. */
bool node_set_should_replace(const struct node_set *set, const struct node *node, bool last);

/* The best node to try for the ranks of `leaving`, or NULL. A healthy spare comes first. For a lost
 * node there follow spares with failures, nodes that were lost earlier and may be back, and last
 * the lost node itself. */
struct node *node_set_candidate(const struct node_set *set, struct node *leaving);

/* The candidate is not offered again until another attempt is recorded. */
void node_set_skip(struct node_set *set, struct node *candidate);

/* Makes `leaving` a spare, and puts `candidate` to work unless it is NULL. */
void node_set_replace(struct node *leaving, struct node *candidate);
