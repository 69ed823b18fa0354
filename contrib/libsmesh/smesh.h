/* SPDX-License-Identifier: MIT */
/* libsmesh: what a rank of a Slurm mesh can ask and tell.
 *
 * There is nothing to start or finish. A process that runs alone is a mesh of one, in which every
 * call works. A call that fails returns -1 or NULL, sets errno, and leaves a sentence for
 * smesh_error. Calls may come from any thread, but not from a signal handler. */
#ifndef SMESH_H
#define SMESH_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Why this thread's last failed call failed, with the cure. Valid until the next one fails. */
const char *smesh_error(void);

/* Who we are. The environment is read once. In a step of several tasks that is no mesh, rank and
 * size are those that the launcher gave. */
int smesh_rank(void);
int smesh_size(void);
int smesh_attempt(void);      /* from 0; one more after each restart */
const char *smesh_role(void); /* "" in a mesh without roles */

/* This rank's place along a dimension of --mesh-shape. Fails with ENOENT if there is none. */
int smesh_coordinate(const char *dimension);

/* Signs of life. Where nobody listens they do nothing, and succeed. */

/* Ends this rank's start-up, for --mesh-ready. */
int smesh_ready(void);

/* Shows progress to --mesh-watchdog and --mesh-hang. It takes nanoseconds and never waits. */
void smesh_beat(void);

/* Sets the line that `smesh status --long` shows for this rank. Past 255 bytes it is cut. */
int smesh_progress(const char *text);

/* Collectives. All ranks make the same ones in the same order, and each waits for the slowest.
 * They fail with ECANCELED once a rank has ended or aborted, or the mesh stays out of reach, and so
 * do all later ones. They fail with ENOTSUP among several tasks that are no mesh, and under
 * --mesh-on-failure=respawn. */
int smesh_barrier(void);

/* Replaces `value` by the least of all ranks' values. */
int smesh_minimum(int64_t *value);

/* Has all ranks stopped, this one too, and srun print `message` and return `exit_code` (1 to 255,
 * else 1). Only a mesh's first abort is reported, and no restart follows it. Where no mesh can take
 * the message it goes to stderr. The call returns, so that the caller can clean up and exit. */
void smesh_abort(int exit_code, const char *message);

#ifdef __cplusplus
}
#endif

#endif
