/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/text/units.h"
#include "plugin/proto/ticket.h"

/* The board is shared memory in which slurmstepd publishes the state of its ranks. The agent maps
 * it read-only. So slurmstepd never waits for the agent or parses its output, and a restarted agent
 * finds the same state as the previous one. */

#define BOARD_VERSION 2
#define TAIL_SIZE 8192

enum slot_phase {
    SLOT_EMPTY,
    SLOT_STARTED,
    SLOT_EXITED
};

/* One rank. `phase` is written last, after the fields that it makes valid. */
struct slot {
    _Atomic int phase;
    uint32_t rank;
    pid_t pid;
    pid_t session;        /* slurmstepd's, which the rank's processes inherit */
    ino_t pipes[2];       /* the inodes of its stdout and stderr where those are pipes, or 0 */
    bool on_terminal;     /* under --pty, where Ctrl-C reaches it without Slurm */
    _Atomic bool adopted; /* its supervisor was killed, and `pid` is now the rank's own */
    uint32_t incarnation; /* of the adopted rank */
    int64_t started;      /* on the steady clock, as are all times here */
    int wait_status;
    int64_t exited;
    _Atomic uint64_t tail_bytes; /* all the stderr so far; byte i is at tail[i % TAIL_SIZE] */
    char tail[TAIL_SIZE];
    bool relayed;       /* its stderr passes through the tail */
    char log[1024];     /* if stderr is a file, its path; the tail is then empty */
    int64_t log_offset; /* that file's size when the rank started */
};

struct board {
    uint32_t version;
    struct ticket ticket;
    char node[256];
    char sockets[64]; /* the requests socket's name; with "/SLOT" added, an sd_notify socket's */
    char settings[4096];
    bool passive;        /* the step is a mesh only because of default=on */
    uint16_t port_taken; /* MASTER_PORT, if it was already in use at the start */
    uint32_t size;       /* of the mesh */
    uint32_t node_index;
    uint32_t slot_count;
    _Atomic int64_t agent_killed; /* when an agent last died unexpectedly, or 0 */
    _Atomic uint32_t agent_restarts;
    struct slot slots[];
};

static inline size_t board_size(uint32_t slot_count)
{
    return sizeof(struct board) + slot_count * sizeof(struct slot);
}

/* The interval of the agent's heartbeats, for a given --mesh-lost. */
static inline int64_t board_heartbeat(int64_t lost)
{
    return lost / 8 < 5 * SECOND ? lost / 8 : 5 * SECOND;
}

/* smesh-agent takes no arguments, and gets these descriptors. slurmstepd holds the sockets too, so
 * that they outlive an agent. */
enum {
    AGENT_FD_CONTROL = 3, /* a socket to slurmstepd, closed when slurmstepd exits */
    AGENT_FD_WAKEUP,      /* receives a byte for each change on the board */
    AGENT_FD_BOARD,
    AGENT_FD_REQUESTS, /* a listening SOCK_SEQPACKET socket; ranks find its name in MESH_AGENT */
    AGENT_FD_NOTIFY,   /* and onwards: a datagram socket for each slot */
};

/* The one-byte messages that an agent sends on AGENT_FD_CONTROL. */
enum {
    AGENT_ALIVE = 'a',  /* a heartbeat */
    AGENT_PAUSED = 'p', /* the step is being suspended, so heartbeats may stop */
    AGENT_DONE = 'd'    /* all exits are reported, and the agent is exiting */
};
