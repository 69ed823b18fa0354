/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>
#include <stdbool.h>

#include "plugin/spank/board.h"

/* Under `respawn`, the task that Slurm starts is a small supervisor, and the rank is its child. The
 * supervisor tells the agent of each life and death, and the agent says whether another follows. */

/* Last in task_init. It returns in each new child, for Slurm to exec; or -1, having logged why. */
int respawn_supervise(spank_t spank, const struct board *board, uint32_t slot);

/* The agent's SOCK_SEQPACKET socket is named as the board's `sockets`, with this after it. */
#define RESPAWN_SOCKET "/respawn"

/* All that a supervisor knows. It is sent on each change, and again to each new agent. */
struct life {
    uint32_t slot;
    uint32_t incarnation;
    pid_t pid;
    bool ended;
    int wait_status;
};

/* The agent's answer to a life that has ended. */
enum {
    RESPAWN_AGAIN = 'a',
    RESPAWN_END = 'e'
};
