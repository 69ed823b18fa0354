/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/proto/board.h"
#include "plugin/spank/supervisor.h"

/* A rank whose supervisor has been killed runs on, as a child of slurmstepd. Slurm takes the task
 * for ended, though, and would kill the rank with the rest of the step, or at once under srun -K.
 * So task_exit does not return while such a rank lives, and meanwhile posts all of the node's
 * exits. */
struct adoption {
    struct board *board;
    uint32_t slot_count;
    const struct supervision *supervision;
    pid_t stepd;
    uid_t user;
    pid_t group;                                    /* the only one that Slurm kills, or 0 */
    void (*changed)(void);                          /* a slot has */
    void (*exited)(uint32_t slot, int wait_status); /* posts that */
};

/* In task_exit, in place of `exited`. Slurm may report a slot whose exit has been posted already.
 */
void adoption_take_exit(const struct adoption *adoption, uint32_t slot, int wait_status);
