/* SPDX-License-Identifier: MIT */
#pragma once

#include <stddef.h>

#include "common/hang/process_state.h"

/* A rank is a tree of processes: a script, the program that it runs, a logger, data loaders. This
 * module decides which of them count, and sums up what the rank is doing.
 * `processes` has the rank's own process first, and parents before children. */

/* A rank's processes beyond this many are not sampled. */
#define RANK_PROCESSES_MAX 256

enum rank_state {
    RANK_WAITING,
    RANK_BLOCKED,
    RANK_BUSY,
    RANK_STOPPED,
};

/* "waiting", "blocked", "busy", "stopped". */
const char *rank_state_name(enum rank_state state);

struct rank_activity {
    const struct process_state *representative; /* the process whose stack is shown for the rank */
    enum rank_state state;
    bool has_waiter; /* under torchrun, some processes may wait while the representative does not */
    bool may_wait;   /* it runs and its stack is forbidden, so it may be spinning in a wait */
    bool advanced;   /* it has made progress since the last sample */
    int64_t waited;  /* for how long a process has been in the same wait */
    int64_t backdated_wait; /* the time since the latest `wait_began`, which was progress; or 0 */
    int64_t still;          /* for how long nothing has moved but loggers and the like */
};

struct rank_activity rank_activity_of(const struct process_state *processes, size_t count,
                                      int64_t time);

/* The process that the rank's scripts are waiting for. It needs no stacks. */
const struct process_state *rank_activity_find_program(const struct process_state *processes,
                                                       size_t count);
