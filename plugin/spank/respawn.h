/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>

#include "plugin/proto/board.h"

/* slurmstepd's side of `respawn`. It starts a supervisor in place of each rank, and adopts a rank
 * whose supervisor is killed. */
struct respawn;

struct respawn_hooks {
    void (*slot_changed)(void);
    void (*slot_exited)(uint32_t slot, int wait_status); /* must set SLOT_EXITED */
};

/* Makes slurmstepd the subreaper of the step's orphans. Returns NULL with errno set. */
struct respawn *respawn_create(spank_t spank, struct board *board, uint32_t restarts,
                               struct respawn_hooks hooks);

/* In task_post_fork of the node's first task, which leads the tasks' process group. */
void respawn_set_first_task(struct respawn *respawn, pid_t task);

/* Last in task_init. Returns 0 for Slurm to exec the task, or logs an error and returns -1. */
int respawn_task_init(const struct respawn *respawn, spank_t spank, uint32_t slot);

/* In task_exit. If the supervisor was killed, its rank runs on as a child of slurmstepd, and Slurm
 * would kill it with the rest of the step, or at once under srun -K. So this does not return while
 * an adopted rank lives, and meanwhile reports the exits of all slots. */
void respawn_task_exit(const struct respawn *respawn, uint32_t slot, int wait_status);

/* After the last task's exit. */
void respawn_finish(struct respawn *respawn);
