/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/text/units.h"
#include "plugin/proto/ticket.h"

/* The board is the memory in which slurmstepd posts what it knows of its ranks. The agent maps it
 * read-only. So slurmstepd never waits for the agent or parses anything from it, and a new agent
 * finds all that the last one knew. */

#define BOARD_VERSION 2
#define TAIL_SIZE 8192

enum slot_phase {
    SLOT_EMPTY,
    SLOT_STARTED,
    SLOT_EXITED
};

/* One rank. A phase is stored after the fields that it makes valid. */
struct slot {
    _Atomic int phase;
    uint32_t rank;
    pid_t pid;
    pid_t session;        /* of slurmstepd, which the rank's processes inherit */
    ino_t pipes[2];       /* the inodes of its stdout and stderr where those are pipes, or 0 */
    bool on_terminal;     /* under --pty, where Ctrl-C reaches it without Slurm */
    _Atomic bool adopted; /* its supervisor was killed, and `pid` is now the rank's own */
    uint32_t incarnation; /* of that rank */
    int64_t started;      /* on the steady clock, as are all times here */
    int wait_status;
    int64_t exited;
    _Atomic uint64_t tail_bytes; /* all the stderr so far; byte i is at tail[i % TAIL_SIZE] */
    char tail[TAIL_SIZE];
    bool relayed;       /* its stderr passes through the tail */
    char log[1024];     /* where stderr is a file, it has no tail here but this path */
    int64_t log_offset; /* and the file's size at the start */
};

struct board {
    uint32_t version;
    struct ticket ticket;
    char node[256];
    char sockets[64]; /* abstract names: this for requests, and this with "/LOCAL" for notify */
    char settings[4096];
    bool passive;
    uint16_t port_taken; /* MASTER_PORT, if something else held it at the start */
    uint32_t size;       /* of the mesh */
    uint32_t node_index;
    uint32_t slot_count;
    _Atomic int64_t agent_killed; /* when an agent last died unasked, or 0 */
    _Atomic uint32_t agent_restarts;
    struct slot slots[];
};

static inline size_t board_size(uint32_t slot_count)
{
    return sizeof(struct board) + slot_count * sizeof(struct slot);
}

/* How often an agent shows that it is alive, for a given --mesh-lost. */
static inline int64_t board_heartbeat(int64_t lost)
{
    return lost / 8 < 5 * SECOND ? lost / 8 : 5 * SECOND;
}

/* The agent's descriptors. slurmstepd holds the sockets too, so that they outlive an agent. */
enum {
    AGENT_FD_CONTROL = 3, /* a socket to slurmstepd, which ends when that does */
    AGENT_FD_BELL,        /* a byte comes for each change on the board */
    AGENT_FD_BOARD,
    AGENT_FD_REQUESTS, /* a listening SOCK_SEQPACKET socket; ranks find its name in MESH_AGENT */
    AGENT_FD_NOTIFY,   /* and onwards: a datagram socket for each slot */
};

/* The bytes that an agent may send back. */
enum {
    AGENT_ALIVE = 'a',
    AGENT_PAUSED = 'p',
    AGENT_DONE = 'd'
};
