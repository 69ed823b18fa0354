/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Under `respawn`, the task that Slurm starts is a small supervisor, and the rank is its child. The
 * supervisor tells the agent of each life and death, and the agent says whether another follows. */

#define SUPERVISOR_NAME "smesh-respawn"

/* For the program: "SHARED_FD PROGRAM_FD SLOT". Its arguments are the rank's command, unless its
 * own name has taken the place of the command's first word, which is then in the second variable.
 */
#define ENV_SUPERVISOR "SMESH_SUPERVISOR"
#define ENV_SUPERVISOR_COMMAND "SMESH_SUPERVISOR_COMMAND"

/* Memory that slurmstepd shares with a step's supervisors. The user can write to it. */
struct supervision {
    char socket[128]; /* the agent's */
    pid_t stepd;
    bool signals_only_tasks; /* Slurm signals only the supervisors */
    bool signals_only_group; /* or only their process group */
    uint32_t restarts;       /* the limit for each rank, for when there is no agent to ask */
    struct {
        _Atomic pid_t pid; /* 0 between two lives */
        _Atomic uint32_t incarnation;
    } ranks[];
};

/* Makes this process the supervisor of a slot, which ends as the rank's last life does. It returns
 * in each new child, with the number of that life, for the caller to exec; or -1 with errno set. */
int supervisor_run(struct supervision *shared, uint32_t slot);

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
