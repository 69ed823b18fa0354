/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/hang/sample_set.h"
#include "plugin/sampler/memory.h"
#include "plugin/sampler/trace.h"

/* Samples all threads of one process, and sums them up in a struct process_state. */

struct thread_sample {
    struct thread_info info;
    struct trace trace;
    bool traced_asleep; /* so the trace stays valid until the thread wakes */
    unsigned misses;    /* for how many rounds an old trace has replaced one that failed */

    struct thread_info steady; /* it has kept to this reading since `steady_since` */
    int64_t steady_since;
    uint64_t stop_sleeps; /* how many of its sleeps all our ptrace stops have caused */
    uint64_t wakes;       /* changes when it wakes */
};

struct process_sample {
    pid_t pid;
    int64_t time;
    size_t count;
    struct thread_sample *threads; /* the main one first */
    uint64_t thread_wakes;         /* both as in struct process_state */
    uint64_t library_wakes;
    struct memory_history *history; /* kept while the main thread's stack is deferred */
    json_t *python;                 /* py-spy's dump, once it has been needed */
    bool py_spy_tried;
    bool lacks_py_spy;
};

struct sample_options {
    enum sample_detail detail;
    int64_t limit; /* --mesh-hang */
    bool gentle;   /* never stop a running thread that may be making progress */
};

/* Samples a process that thread_info_list_processes has listed, and fills in the fields of
 * `process` that process_state_compare reads. It takes over the history of `before`, which may be
 * NULL. A process that has gone has no threads. */
void process_sample_take(struct process_sample *sample, struct process_state *process,
                         struct process_sample *before, const struct sample_options *options);

/* Call it when the main thread has moved. It restarts the time after which that thread may be
 * stopped. */
void process_sample_note_motion(struct process_sample *sample);
void process_sample_clear(struct process_sample *sample);

/* Runs py-spy, so that Python's lines replace the interpreter's frames in the stacks. */
void process_sample_read_python(struct process_sample *sample);

/* A new stack for one thread, from /proc if it has no trace. `place` gets the index of the
 * innermost frame that is the program's own. */
json_t *process_sample_stack(const struct process_sample *sample, size_t thread, size_t *place);
