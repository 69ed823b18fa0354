/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Under `respawn`, the task that Slurm starts is a small supervisor, and the rank is its child. The
 * supervisor reports each start and exit to the agent, which decides whether the rank runs again.
 * This is what a supervisor shares with slurmstepd and with the agent. */

#define SUPERVISOR_NAME "smesh-respawn"

/* "SHARED_FD PROGRAM_FD SLOT". The program's arguments are the rank's command. */
#define ENV_SUPERVISOR "SMESH_SUPERVISOR"

/* The command's first word, if the supervisor's path had to replace that word in argv. */
#define ENV_SUPERVISOR_COMMAND "SMESH_SUPERVISOR_COMMAND"

/* The memory behind SHARED_FD. The user can write to it, so slurmstepd must not trust it. */
struct supervisor_shared {
    char socket[128]; /* the name of the agent's socket */
    pid_t stepd;
    bool signals_only_tasks; /* Slurm signals only the supervisors */
    bool signals_only_group; /* Slurm signals only their process group */
    uint32_t restarts;       /* the limit for each rank, used when no agent answers */
    struct {
        _Atomic pid_t pid; /* 0 between two incarnations */
        _Atomic uint32_t incarnation;
    } ranks[];
};

/* The agent's SOCK_SEQPACKET socket is named by the board's `sockets` and this suffix. */
#define RESPAWN_SOCKET "/respawn"

/* The packet that a supervisor sends on each change, and again to each new agent. */
struct supervisor_report {
    uint32_t slot;
    uint32_t incarnation;
    pid_t pid;
    bool ended;
    int wait_status;
};

/* The agent's one-byte reply to a report with `ended` set. */
enum {
    RESPAWN_AGAIN = 'a',
    RESPAWN_END = 'e'
};
