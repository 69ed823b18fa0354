/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* A rank is a family of processes: a script, the program that it runs, a logger, data loaders.
 * This module says which of them speak for the rank, and whether they have moved between two looks.
 * Wherever the evidence leaves a doubt, the answer is that they have. */

/* Processes beyond this many in one rank are not looked at. */
#define FAMILY_MAX 256

/* What a thread is doing, as far as the kernel knows. */
enum pose {
    POSE_RUNNING,
    POSE_STOPPED, /* by a signal or a debugger */
    POSE_NAP,     /* sleep, pause */
    POSE_POLL,    /* poll, select, epoll */
    POSE_LOCK,    /* a futex: it waits for another thread */
    POSE_CHILD,   /* it waits for a child */
    POSE_BLOCKED, /* in any other call */
};

/* One look at one process. Its helpers are its other threads, less those of FRAME_WAIT libraries.
 */
struct member {
    pid_t pid;
    pid_t parent;
    bool background; /* a shell started it with & */
    int64_t cpu;     /* of all its threads so far */

    /* Its main thread. */
    enum pose pose;
    uint64_t sleeps; /* how often it has gone to sleep */
    uint64_t bytes;  /* how much it has read and written */
    bool computes;
    bool waits;   /* inside a FRAME_WAIT library */
    bool prompts; /* it is waiting for a person at a terminal */
    bool hidden;  /* its stack may not be read */

    /* A stack that takes a stop is read late, once all else has long shown no progress. */
    bool unread;       /* that is still to come for the main thread */
    bool restless;     /* while unread, it has begun to sleep or to run, or sleeps elsewhere */
    bool may_compute;  /* some thread runs unread, so it computes or spins in a wait */
    int64_t unchanged; /* how long the part of the stack in the fingerprint has been the same */
    int64_t credit;    /* how much of that may count as time in the wait */

    bool communicates; /* some thread is inside such a library */
    bool helpers_compute;
    uint64_t helpers; /* changes whenever a helper wakes */
    uint64_t library; /* the same for the libraries' own threads */

    /* Hashes, each 0 where it is unknown. */
    uint64_t fingerprint; /* the site, and the registers and stack that its caller owns */
    uint64_t data;        /* the program's global variables */
    uint64_t shared;      /* the shared memory through which messages pass */
    uint64_t traffic;     /* the counts of its TCP sockets */
    uint64_t script;      /* Python's lines and local variables */

    /* What member_follow concludes. */
    int64_t moved;    /* when the main thread was last seen to move */
    int64_t stirred;  /* the same for any thread of its own */
    int64_t computed; /* when one last computed, or 0 */
    int64_t entered;  /* when it began a wait that was read only later, or 0 */
    bool wrote;       /* the main thread has read or written since the last look */
    bool advanced;    /* it has entered or left a wait since then */
};

/* Whether the main thread may wake or spin and yet get nowhere, so that the hashes are needed. */
bool member_polls(const struct member *member);

/* Compares a look taken at `time` with the one before, or with NULL if there is none. */
void member_follow(struct member *now, const struct member *before, int64_t time);

/* In what follows, `members` has the rank's own process first, and parents before children. */

/* The process that the rank's scripts are waiting for. It needs no stacks. */
const struct member *family_head(const struct member *members, size_t count);

enum rank_state {
    RANK_WAITING,
    RANK_BLOCKED,
    RANK_BUSY,
    RANK_STOPPED,
};

/* "waiting", "blocked", "busy", "stopped". */
const char *rank_state_name(enum rank_state state);

struct sighting {
    const struct member *speaker; /* the process whose stack stands for the rank */
    enum rank_state state;
    bool has_waiter; /* under torchrun, some workers may wait while the speaker does not */
    bool may_wait;   /* it runs unseen, so it may be spinning in a wait */
    bool advanced;   /* it has made progress since the last look */
    int64_t waited;  /* how long a process has been in one and the same wait */
    int64_t calm;    /* the time since the last progress that was found only later, or 0 */
    int64_t still;   /* how long nothing has moved but trickles */
};

struct sighting family_sight(const struct member *members, size_t count, int64_t time);
