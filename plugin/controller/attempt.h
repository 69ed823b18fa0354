/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* The state machine of a mesh's attempt: see enum attempt_state. Detectors only report to it;
 * decision.c, the user, a rank, the pool and Slurm can abort it. It ends when every node has
 * reported that it is done, or at a deadline. */

/* The start of a rank's status message, if a signal from Slurm has ended the rank. */
#define ENDED_BY_SLURM "ended by Slurm"

/* Starts the attempt that the mesh has been laid out for, or resumes one that was restored. */
void attempt_begin(struct mesh *mesh);

/* Passes a detector's observation on to the services. Once the attempt has ended, it is dropped. */
void attempt_report(struct mesh *mesh, const struct evidence *evidence);

/* Some node has become lost or untracked, so that there may be no point in waiting for it. */
void attempt_nodes_changed(struct mesh *mesh);

/* Has all ranks stopped, and srun return `exit_code`. Only the first abort counts, except that the
 * user's takes over from a policy's, so that no restart follows. */
void attempt_abort(struct mesh *mesh, enum abort_source by, const char *reason, int exit_code);

void attempt_srun_exited(struct mesh *mesh);

/* Ranks that have not ended become Stopped if the job has ended, and otherwise Unknown. */
void attempt_end_now(struct mesh *mesh);

/* Frees all that belongs to the attempt, if there is one. */
void attempt_free(struct mesh *mesh);

/* Zeroed memory, and a timer. attempt_free frees both. */
void *attempt_alloc(struct mesh *mesh, size_t size);
struct event *attempt_timer(struct mesh *mesh, void (*callback)(struct mesh *mesh));

static inline bool attempt_has_ended(const struct mesh *mesh)
{
    return mesh->state == ATTEMPT_ENDED;
}

/* Whether we have told its ranks to stop. After Slurm's signal they may run for as long as they
 * like. */
static inline bool attempt_was_stopped(const struct mesh *mesh)
{
    return mesh->abort.by != ABORT_NONE && mesh->abort.by != ABORT_BY_SLURM;
}
