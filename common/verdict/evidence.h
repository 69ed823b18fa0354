/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/verdict/verdict.h"

/* What the controller's detectors observe, about a rank that has exited, living ranks or nodes; and
 * the verdicts that follow from one piece of it. failure_set.h weighs many exits together. */

/* How one rank's process ended. Times are on the controller's clock. */
struct rank_exit {
    uint32_t rank;
    const char *node;
    int64_t time;
    int64_t time_error; /* `time` may be off by this much against another node's */
    int wait_status;
    bool out_of_memory;
    bool on_purpose;    /* the mesh or Slurm had signalled it */
    const char *tail;   /* its last stderr, as sanitized lines; or NULL */
    bool alone;         /* it is the mesh's only rank, and so nobody's victim */
    bool stderr_unseen; /* so it may be a victim without showing it */
};

/* All pointers are borrowed, and those that a kind does not use are NULL. */
struct evidence {
    enum evidence_kind kind;
    const char *withdrawn; /* if set, earlier evidence of this kind no longer holds, and why */

    const struct rank_exit *exit; /* EXIT */
    const struct rankset *ranks;  /* STALL, DEADLINE, NODE_LOST; NO_PROGRESS: those that finished */
    const char *nodes;            /* STALL, DEADLINE, NODE_LOST: with commas between */
    const char *cause;            /* DEADLINE, NODE_LOST: "silent for 30s" */
    int64_t duration;             /* how long it had lasted when it was noticed */
    const json_t *stack;          /* STALL */
    const json_t *samples;        /* NO_PROGRESS: see common/hang/sample_set.h */
};

/* New verdicts, or NULL if memory ran out. `now` counts from the start of the attempt. */
struct verdict *evidence_node_loss(const struct evidence *lost, int64_t now);
struct verdict *evidence_deadline(const struct evidence *missed, uint32_t live_ranks, int64_t now);

/* These give a likely culprit to a verdict that names nobody: the ranks that have stalled, or one
 * that exited 0 while the others waited for it in a collective of libsmesh. */
void evidence_blame_stall(struct verdict *verdict, const struct evidence *stall);
void evidence_blame_early_exit(struct verdict *verdict, uint32_t rank, const char *node);
