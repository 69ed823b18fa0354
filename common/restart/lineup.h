/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/status/rankset.h"

/* A lineup says which of a job's nodes work and which stand by, and decides who replaces whom.
 *
 * A lost node must be replaced. A node that is blamed twice is replaced if a sound spare is free,
 * and that is an experiment: if its ranks then run well, the failures followed the node; if they
 * fail on their next node too, the failures follow the ranks, and those are not moved for it again.
 * That next node need not be the spare, since Slurm numbers ranks in the order of a step's nodes.
 */

/* One node. Read the fields freely. */
struct member {
    char *name;
    bool working;
    bool gone;      /* no longer the job's, and so never a candidate. The caller sets it */
    uint32_t rank;  /* its first in the latest attempt, or RANK_NONE. The caller sets it */
    uint32_t lost;  /* when it was last found lost or dead, counted in such findings; or 0 */
    uint32_t tried; /* the latest round in which it was found dead */
    uint32_t blames;
    int64_t longest;     /* of the runs that it was blamed for */
    uint32_t trial_rank; /* while the experiment runs, the first rank that it had; else RANK_NONE */
};

/* Start from {0}, and add all nodes first. */
struct lineup {
    struct member *members;
    size_t count;
    uint32_t findings;
    uint32_t round;
    struct rankset restless; /* the first ranks of those that have failed on two nodes */
};

/* `member` was at fault: its ranks have done well on `successor`. */
typedef void lineup_convict(const struct member *member, const struct member *successor, void *arg);

void lineup_clear(struct lineup *lineup);

/* Returns -1 if memory ran out. */
int lineup_add(struct lineup *lineup, const char *name, bool working);

/* NULL if it is not a member. */
struct member *lineup_find(const struct lineup *lineup, const char *name);

/* An attempt has ended after `ran`, which begins a round. `blamed` is the one node on which it
 * failed, or NULL. `convict` is called for each node whose ranks have now done well without it:
 * they `succeeded`, or they ran at least a minute and ten times as long as they did on it. */
void lineup_review(struct lineup *lineup, struct member *blamed, int64_t ran, bool succeeded,
                   lineup_convict *convict, void *arg);

/* A node was lost, or found dead. */
void lineup_lose(struct lineup *lineup, struct member *member);

/* Whether a working node's ranks should move. Before the `last` attempt, one blame is enough. */
bool lineup_should_leave(const struct lineup *lineup, const struct member *member, bool last);

/* The best node to try for the ranks of `leaving`, or NULL. A sound spare comes first. A lost node
 * also takes one that was blamed, then one that was lost before and may be back, itself last. */
struct member *lineup_candidate(const struct lineup *lineup, struct member *leaving);

/* A candidate cannot be used now. It is not offered again in this round. */
void lineup_pass_over(struct lineup *lineup, struct member *candidate);

/* A candidate answers, and takes the place of `leaving`. With NULL, nobody takes it. */
void lineup_replace(struct member *leaving, struct member *candidate);
