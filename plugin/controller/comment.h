/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/controller.h"

/* Keeps the job's Comment up to date, within a budget of writes. Slurm can only replace a Comment
 * whole, so a write may undo a change that the user makes at the same moment. Once the user has
 * been seen to change it, it is written only for a failure, an end and the lease's mark. */

/* For a mesh's first failure, which is written soon whatever the budget. */
void comment_write_soon(struct controller *controller);

/* The job may end once this mesh's srun has. This writes now if a separate budget allows it, and in
 * any case if the Comment would otherwise be left showing a mesh as live, or lacking a failure. */
void comment_write_at_end(struct controller *controller, void (*done)(bool written, void *arg),
                          void *arg);

/* Writes without waiting for the budget, if anything has changed. `done` may be NULL. */
void comment_flush(struct controller *controller, void (*done)(bool written, void *arg), void *arg);

/* Sets a word such as "expired=0@1700000000" that stands last, as "mesh-lease{WORD}", from the
 * next write on, also under comment=off. NULL removes it. */
void comment_set_mark(struct controller *controller, const char *word);
