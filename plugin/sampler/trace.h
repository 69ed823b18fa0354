/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

#include "plugin/sampler/unwinder.h"

/* Takes a thread's stack by the least disturbing method that works: /proc, perf_event, ptrace. */

struct trace {
    json_t *stack;       /* for display, the innermost frame first; NULL if there is no trace */
    bool in_call;        /* the first frame is the program's call into a library */
    bool waits;          /* that library is one of FRAME_WAIT */
    bool in_thread_pool; /* an idle thread there may spin */
    bool in_python;      /* Python's interpreter is on the stack */
    bool forbidden;      /* the system does not allow the stack to be read */
    bool deferred; /* the stack, or the rest of it, needs a ptrace stop that is not allowed yet */
    uint64_t stack_hash;
    uint64_t globals_hash; /* both as in struct process_state */
    uint64_t hashed_from;  /* the lowest address that `stack_hash` covers */
};

#define TRACE_FRAMES_MAX 32

/* Traces the threads of one process in one round. The caller sets the first three fields. */
struct tracer {
    pid_t pid;
    bool may_stop;             /* any thread may be stopped at once */
    bool gentle;               /* except threads that are running */
    struct unwinder *unwinder; /* made when first needed; the caller destroys it */
};

/* Traces a thread, and updates `info`. `before` is an earlier reading of it. `steady` is NULL, or a
 * reading so old that the thread may be stopped if it has kept to it. Hashes are computed only for
 * a main thread that polls. The caller owns `stack`. */
struct trace trace_take(struct tracer *tracer, struct thread_info *info,
                        const struct thread_info *before, const struct thread_info *steady);
