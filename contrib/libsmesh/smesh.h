/* SPDX-License-Identifier: MIT */
/* libsmesh: identity, progress, collectives and checkpoints for the ranks of a Slurm mesh.
 *
 * There is nothing to initialize or finalize. A process that runs alone is a mesh of one, in which
 * every call works. A call that fails returns -1 or NULL, sets errno, and leaves an error message
 * for smesh_error. Calls may come from any thread, but not from a signal handler. */
#ifndef SMESH_H
#define SMESH_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The error message of this thread's last failed call. Valid until the next call fails. */
const char *smesh_error(void);

/* This rank's identity. The environment is read once. In a step of several tasks that is not a
 * mesh, rank and size are those that the launcher gave. */
int smesh_rank(void);
int smesh_size(void);
int smesh_attempt(void);      /* from 0; one more after each restart */
const char *smesh_role(void); /* "" in a mesh without roles */

/* This rank's place along a dimension of --mesh-shape. Fails with ENOENT if there is none. */
int smesh_coordinate(const char *dimension);

/* Progress reports. Outside a mesh they do nothing, and succeed. */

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

/* Stops all ranks, this one too, and makes srun print `message` and return `exit_code` (1 to 255,
 * else 1). Only a mesh's first abort is reported, and no restart follows it. If the mesh cannot be
 * reached, the message goes to stderr. The call returns, so that the caller can clean up and
 * exit. */
void smesh_abort(int exit_code, const char *message);

/* Checkpoints. A checkpoint is a folder that all ranks share, and each rank's list of the memory
 * that it saves there. A boundary is a number that the program gives to a moment, such as a count
 * of steps. One thread at a time may use a checkpoint, and only in the process that opened it.
 *
 *     smesh_checkpoint *c = smesh_checkpoint_open("run/ckpt", NULL);
 *     smesh_checkpoint_add(c, "grid", grid, sizeof(grid), 0, "double");
 *     for (int64_t step = smesh_checkpoint_restore(c) + 1; step <= steps; step++) {
 *         work();
 *         smesh_checkpoint_save(c, step);
 *     }
 *     smesh_checkpoint_close(c);
 *
 * Open, restore, commit and close are collectives: when one fails, it fails on every rank. */
typedef struct smesh_checkpoint smesh_checkpoint;

/* Makes `folder` if need be. It is not taken until the first save, so a program that only restores
 * needs no write access, and disturbs no job that writes there. `label` is NULL, or any text that
 * must be the same for a restore to make sense: the configuration, say. */
smesh_checkpoint *smesh_checkpoint_open(const char *folder, const char *label);

/* How many committed boundaries stay on disk: from 1 to 10000, and 2 unless set. Rank 0 decides. */
int smesh_checkpoint_keep(smesh_checkpoint *checkpoint, int count);

/* Adds a state, before the first restore, move or save. With a `stride` of 0 it is saved whole.
 * Otherwise it grows: its first boundary * stride bytes are live, and must not change once saved.
 * `type` is a name of your choice for its elements, or NULL for "bytes"; a restore compares it.
 * States may overlap only if they are identical. */
int smesh_checkpoint_add(smesh_checkpoint *checkpoint, const char *name, void *data, size_t size,
                         size_t stride, const char *type);

/* Names a block of memory, such as an arena. States that are then added inside it are checked
 * against its end, and move with it. Any other state is a buffer itself, under its own name. */
int smesh_checkpoint_buffer(smesh_checkpoint *checkpoint, const char *name, void *data,
                            size_t size);

/* Says where a buffer is now, after a realloc or a swap of pointers. */
int smesh_checkpoint_move(smesh_checkpoint *checkpoint, const char *name, void *data, size_t size);

/* Fills the states from the newest boundary that is intact on every rank, and returns it; 0 if none
 * was ever committed. Damaged boundaries are skipped and kept, with a line on stderr; EBADMSG if
 * all are damaged. A transient error, such as EIO, is retried for 10 seconds and then returned.
 * Another layout, label or mesh size is EINVAL. Memory is written only after all ranks' checks. */
int64_t smesh_checkpoint_restore(smesh_checkpoint *checkpoint);

/* Copies the live bytes and returns, while a thread writes them. Boundaries start at 1 and rise. It
 * first waits for the previous write. If that write failed (ENOSPC, say), this call reports it and
 * saves nothing; it can be made again. The first save takes ownership of the folder: EBUSY if
 * another running job owns it, or has saved there since the restore. */
int smesh_checkpoint_save(smesh_checkpoint *checkpoint, int64_t boundary);

/* Returns once the last save is durable on every rank. Saves are committed without this too. */
int smesh_checkpoint_commit(smesh_checkpoint *checkpoint);

/* Commits, and frees the checkpoint even if that fails. It accepts NULL. */
int smesh_checkpoint_close(smesh_checkpoint *checkpoint);

/* For a rank that leaves alone, after an error: lets its own write finish and frees the checkpoint,
 * without waiting for other ranks. It accepts NULL, and keeps errno and smesh_error. */
void smesh_checkpoint_abandon(smesh_checkpoint *checkpoint);

#ifdef __cplusplus
}
#endif

#endif
