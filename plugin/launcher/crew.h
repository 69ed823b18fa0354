/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/restart/assumption.h"
#include "common/restart/lineup.h"
#include "plugin/launcher/attempt.h"
#include "plugin/launcher/sentry.h"
#include "plugin/slurm/job_status.h"

/* The nodes of a mesh from one attempt to the next. Start from {0}. */
struct crew {
    struct lineup lineup;
    struct sentry sentry;
    json_t *layout; /* of the last attempt, with the replacements since */
    bool floats;    /* until a swap, Slurm picks the nodes, and all others are spares */
    bool changed;   /* a node has been replaced, so Slurm's own choice no longer holds */
    bool shrunk;    /* the job's variables name nodes that it no longer has */
    bool bereaved;  /* a node has been lost, so Slurm may still count an old step */

    /* These belong to spares.h. */
    const struct member *first; /* the job's first node, where a script has made the job; or NULL */
    const struct member *master; /* where the script tells the ranks to meet, or NULL */
    struct assumption told;      /* how it does that */
};

void crew_clear(struct crew *crew);

/* Has `srun` run the next attempt on the right nodes. Returns a descriptor that srun must inherit
 * and the caller close, or 0 if it needs none, or -1. */
int crew_place(struct crew *crew, struct launch *launch, struct invocation *srun,
               struct error *error);

/* Keeps a sentry on a live node, where the job needs one. */
void crew_guard(struct crew *crew, struct launch *launch, const struct job_status *job_status);

/* Learns from an attempt which nodes are at fault, and keeps the evidence. */
void crew_review(struct crew *crew, const struct launch *launch, const struct attempt *attempt);

/* Finds the losses for which Slurm itself ends a step: nodes that it took from the job, and nodes
 * on which the attempt could not start. Returns how many, or -1 if the run has ended meanwhile. */
int crew_call_roll(struct crew *crew, struct launch *launch, const struct attempt *attempt,
                   const struct job_status *job_status);

/* Replaces the nodes that are lost or at fault, before an attempt that may be the `last`. Returns
 * how many, or -1 if there are too few spares. */
int crew_mend(struct crew *crew, struct launch *launch, bool last, struct error *error);
