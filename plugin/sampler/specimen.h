/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/hang/sample_set.h"
#include "plugin/sampler/history.h"
#include "plugin/sampler/trace.h"

/* One process at one moment: all its threads, each with its trace. */
struct specimen {
    pid_t pid;
    int64_t time;
    size_t count;
    struct thread {
        struct task task;
        struct trace trace;
        bool lasting;    /* it was traced asleep, so the trace holds until it wakes */
        unsigned misses; /* how many rounds old the trace is, since none could be taken */

        struct task steady; /* a reading to which it has kept since `steady_since` */
        int64_t steady_since;
        uint64_t stop_sleeps; /* how many of its sleeps all our stops have caused */
        uint64_t activity;    /* changes when it wakes */
    } * threads;              /* the main one first */
    uint64_t helper_wakes;    /* in how many looks its own other threads had woken */
    uint64_t library_wakes;   /* the same for those of libraries */
    struct history *history;  /* kept while the main thread's stack cannot be read */
    json_t *python;           /* py-spy's dump, once it has been needed */
    bool py_spy_ran;          /* or was tried */
    bool lacks_py_spy;
};

/* What a round of samples is to do. */
struct orders {
    enum detail detail;
    int64_t limit; /* --mesh-hang */
    bool gentle;   /* even for stacks, stop no running thread that may be making progress */
};

/* Looks at the process that task_family listed as `member`, and fills in the rest of that, up to
 * what member_follow concludes. `before` may be NULL, and gives up its history. A process that has
 * gone has no threads. */
void specimen_take(struct specimen *specimen, struct member *member, struct specimen *before,
                   const struct orders *orders);

/* For when member_follow has found that it moves: the time until it may be stopped starts again. */
void specimen_note_motion(struct specimen *specimen);
void specimen_clear(struct specimen *specimen);

/* Has Python's lines take the place of the interpreter's frames, where py-spy can tell them. */
void specimen_read_python(struct specimen *specimen);

/* A new stack for one thread, from /proc if it has no trace. `place` gets the index of the
 * innermost frame that is the program's own. */
json_t *specimen_stack(const struct specimen *specimen, size_t thread, size_t *place);
