/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* srun's side of the keeper: it starts it, again if it dies, and does what it asks. */

/* The keeper's arguments; see plugin/proto/helper.h. */
struct errand {
    uint32_t job;
    uint32_t step;
    char token[33];
    uint32_t attempt;
    pid_t owner_pid;
    bool passive;
    bool launched;
};

/* Sets ENV_TICKET, or ends srun if the mesh is refused. If the keeper fails or is slow, the ranks
 * start without it. */
void escort_begin(const struct errand *errand);

/* Waits for the keeper's last words, and has srun return the code of an aborted mesh. */
void escort_end(void);
