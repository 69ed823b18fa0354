/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/restart/node_set.h"
#include "common/restart/rendezvous_check.h"
#include "plugin/launcher/attempt.h"
#include "plugin/slurm/job.h"

/* Tracks a mesh's nodes across attempts: finds those that are lost or faulty, records them as
 * suspects, and replaces them by spares that answer a probe. Start from {0}. */
struct mesh_nodes {
    struct node_set set;
    json_t *layout;     /* {NODE: RANKS} of the last attempt, with the replacements since */
    bool slurm_chooses; /* until a replacement, Slurm picks the nodes, and all others are spares */
    bool replaced;      /* a node has been replaced, so Slurm's own choice no longer holds */
    bool shrunk;        /* the job's variables name nodes that it no longer has */
    bool stale_step;    /* a node has been lost, so Slurm may still count an old step */

    const struct node *first;  /* the job's first node, unless the job is srun's own */
    const struct node *master; /* the node that `master_arg` points to, or NULL */
    struct rendezvous_arg master_arg;
};

void mesh_nodes_clear(struct mesh_nodes *mesh);

/* Records which nodes an attempt lost or failed on. */
void mesh_nodes_record_attempt(struct mesh_nodes *mesh, const struct launcher *launcher,
                               const struct attempt *attempt);

/* Finds the losses for which Slurm itself ends a step: nodes that it took from the job, and nodes
 * on which the attempt could not start. Returns how many, or -1 if the run has ended meanwhile. */
int mesh_nodes_find_lost(struct mesh_nodes *mesh, struct launcher *launcher,
                         const struct attempt *attempt, const struct job_status *job_status);

/* Replaces the nodes that are lost or faulty, before an attempt that may be the `last`. Returns
 * how many, or -1 if there are too few spares. */
int mesh_nodes_replace(struct mesh_nodes *mesh, struct launcher *launcher, bool last,
                       struct error *error);

/* Warns that the master cannot become a spare. */
void mesh_nodes_warn_pinned(const struct mesh_nodes *mesh, const struct launcher *launcher);

/* Warns if a script may rely on `node`, which now runs no rank. */
void mesh_nodes_warn_idle(const struct mesh_nodes *mesh, const struct launcher *launcher,
                          const struct node *node);
