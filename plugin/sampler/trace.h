/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

#include "plugin/sampler/unwinder.h"

/* What a thread's stack says. */
struct trace {
    json_t *stack;   /* for people, the innermost frame first; NULL if there is no trace */
    bool in_call;    /* the first frame is a call of the program's, into a library */
    bool waits;      /* that library is one of FRAME_WAIT */
    bool idles;      /* in a thread pool */
    bool interprets; /* Python is on the stack */
    bool forbidden;  /* the system does not let us look */
    bool deferred;   /* the stack, or the rest of it, takes a stop, which is not allowed yet */
    uint64_t fingerprint;
    uint64_t data;  /* both as in struct member */
    uint64_t owned; /* with a fingerprint: where the part of the stack starts that it covers */
};

#define TRACE_FRAMES_MAX 32

/* The threads of one process that are traced in one round. Start from the first three members. */
struct tracer {
    pid_t pid;
    bool may_stop;             /* any of them */
    bool spares_running;       /* but for those that run */
    struct unwinder *unwinder; /* made when it is first needed */
};

void tracer_clear(struct tracer *tracer);

/* Traces a thread, and brings `task` up to date. `before` is an earlier reading of it. `steady` is
 * NULL, or a reading so old that the thread may be stopped if it has kept to that. Only a main
 * thread gets hashes, and only where member_polls may want them. The caller owns `stack`. */
struct trace trace_take(struct tracer *tracer, struct task *task, const struct task *before,
                        const struct task *steady);
