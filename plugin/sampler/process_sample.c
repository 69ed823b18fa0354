/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/sampler/process_sample.h"

#include <errno.h>
#include <stdlib.h>

#include "common/hang/timing.h"
#include "common/os/clock.h"
#include "common/text/sanitize.h"
#include "plugin/sampler/py_spy.h"
#include "plugin/sampler/tcp_stats.h"

#define THREADS_MAX 1024
#define MISSES_MAX 2

/* A thread computes if it uses more than a twentieth of a core, and more CPU time than a logger
 * would. */
#define COMPUTING_SHARE 20
#define COMPUTING_MIN_CPU (5 * MILLISECOND)

static const struct thread_sample *find_thread(const struct process_sample *sample, pid_t tid)
{
    for (size_t i = 0; sample && i < sample->count; i++) {
        if (sample->threads[i].info.tid == tid)
            return &sample->threads[i];
    }
    return NULL;
}

static bool has_slept_through(const struct thread_info *now, const struct thread_info *before)
{
    if (now->state == THREAD_STOPPED && before->state == THREAD_STOPPED)
        return now->pc == before->pc && now->sp == before->sp;
    return now->state != THREAD_RUNNING && now->sleeps == before->sleeps;
}

/* Such a thread is not stopped again: a long call that every round restarted would never end. */
static bool is_in_restarted_call(const struct thread_info *now, const struct thread_info *before)
{
    return before->call_restarted && now->state == THREAD_RUNNING &&
           now->user_cpu == before->user_cpu;
}

static void keep_trace(struct thread_sample *thread, const struct thread_sample *before)
{
    thread->trace = before->trace;
    json_incref(thread->trace.stack);
}

/* A thread that polls fast may escape a trace. Reuse the last one, so that one miss among thousands
 * of ranks does not count as progress, and a library's thread is still known as one. */
static void reuse_trace_after_miss(struct thread_sample *thread, const struct thread_sample *before,
                                   bool is_main)
{
    const struct trace *last = &before->trace;
    bool never_sleeps = thread->trace.deferred && thread->info.sleeps == before->info.sleeps;
    bool polls = last->stack && (last->waits || last->deferred) && !never_sleeps;

    if (is_main ? polls && before->misses < MISSES_MAX
                : last->waits || (last->in_thread_pool && thread->trace.deferred)) {
        thread->misses = before->misses + 1;
        keep_trace(thread, before);
    }
}

static void trace_thread(struct tracer *tracer, struct thread_sample *thread,
                         const struct thread_sample *before, const struct thread_info *steady)
{
    struct thread_info first = thread->info;
    bool may_complete = before && before->trace.deferred && (steady || tracer->may_stop);

    thread->traced_asleep = before && before->traced_asleep &&
                            has_slept_through(&first, &before->info) && !may_complete;
    thread->info.call_restarted = before && is_in_restarted_call(&first, &before->info);
    if (thread->traced_asleep || thread->info.call_restarted) {
        keep_trace(thread, before);
        return;
    }
    thread->trace = trace_take(tracer, &thread->info, before ? &before->info : &first, steady);
    thread->traced_asleep = first.state != THREAD_RUNNING && thread->trace.stack;
    if (before && !thread->trace.stack && !thread->trace.forbidden)
        reuse_trace_after_miss(thread, before, thread->info.tid == tracer->pid);
}

/* Whether its stack is unknown for now, but a ptrace stop may yet show it. */
static bool is_deferred(const struct thread_sample *thread)
{
    const struct trace *trace = &thread->trace;

    return trace->deferred ||
           (!trace->stack && !trace->forbidden && thread->info.state == THREAD_RUNNING);
}

static void restart_steady(struct thread_sample *thread, int64_t now)
{
    thread->steady = thread->info;
    thread->steady_since = now;
}

/* A main thread that was stopped may be stopped again until it moves, since only the next stop can
 * tell whether it has. Any other thread must first stay steady for the full time again. */
static void update_steady(const struct process_sample *sample, struct thread_sample *thread,
                          const struct thread_sample *before)
{
    uint64_t stop_sleeps = thread->info.stop_sleeps;

    thread->stop_sleeps = stop_sleeps + (before ? before->stop_sleeps : 0);
    if (before) {
        thread->steady = before->steady;
        thread->steady.sleeps += stop_sleeps;
        thread->steady_since = before->steady_since;
    }
    if (!before || (stop_sleeps && thread != sample->threads) ||
        (is_deferred(thread) && !thread->misses &&
         !thread_info_is_steady(&thread->info, &thread->steady)))
        restart_steady(thread, sample->time);
}

/* On a crowded node a thread gets little time, but it computes if it never sleeps. */
static bool computes(const struct thread_info *now, const struct thread_info *before,
                     int64_t elapsed)
{
    int64_t used = now->cpu - before->cpu;

    if (now->state == THREAD_RUNNING && before->state == THREAD_RUNNING &&
        now->sleeps - before->sleeps <= 1) /* our own stop is one */
        return true;
    return used > COMPUTING_MIN_CPU && used > elapsed / COMPUTING_SHARE;
}

/* Without a trace, a library's threads cannot be told from the program's, and gloo's wake all the
 * time. So only a thread's I/O counts then, if that is readable. */
static uint64_t wakes_of(pid_t pid, const struct thread_sample *thread)
{
    if (thread->trace.forbidden && thread_info_io_bytes(pid, 0) > 0)
        return thread_info_io_bytes(pid, thread->info.tid);
    return thread->info.sleeps - thread->stop_sleeps;
}

static void add_thread_activity(struct process_sample *sample, struct thread_sample *thread,
                                const struct process_sample *before, struct process_state *process)
{
    const struct thread_sample *earlier = find_thread(before, thread->info.tid);
    struct thread_info new_thread = {.state = THREAD_BLOCKED};
    bool busy = before && computes(&thread->info, earlier ? &earlier->info : &new_thread,
                                   sample->time - before->time);

    /* It may be spinning in a wait instead. That is known only once it may be stopped. */
    if (busy && is_deferred(thread) && thread->info.state == THREAD_RUNNING &&
        thread->steady_since != sample->time) {
        process->may_compute = true;
        busy = false;
    }
    process->communicates |= thread->trace.waits;
    if (thread == sample->threads) {
        process->computes = busy;
        return;
    }
    thread->wakes = wakes_of(sample->pid, thread);

    bool woke = !earlier || earlier->wakes != thread->wakes;

    if (thread->trace.waits) {
        sample->library_wakes += woke;
    } else if (!thread->trace.in_thread_pool) {
        process->threads_compute |= busy;
        sample->thread_wakes += woke;
    }
}

static void update_stack_history(struct process_sample *sample, struct process_state *process,
                                 int64_t limit)
{
    const struct thread_sample *main = sample->threads;

    process->stack_deferred = is_deferred(main);
    process->state_changed = main->steady_since == sample->time;
    if (!process->stack_deferred && !sample->history)
        return;
    sample->history = memory_history_update(sample->history, sample->pid, sample->time);

    int64_t changed = memory_history_changed(sample->history, main->trace.hashed_from);

    process->stack_unchanged = changed ? sample->time - changed : 0;
    process->max_backdate = timing_max_backdate(limit);
}

static void describe_main(struct process_sample *sample, const struct process_sample *before,
                          struct process_state *process)
{
    const struct thread_sample *main = sample->threads;
    const struct thread_sample *earlier = find_thread(before, sample->pid);

    process->state = main->info.state;
    process->sleeps = main->info.sleeps - main->stop_sleeps;
    process->io_bytes = thread_info_io_bytes(sample->pid, sample->pid);
    process->waits = main->trace.waits;
    process->stack_forbidden = main->trace.forbidden;
    process->at_prompt = (process->state == THREAD_POLL || process->state == THREAD_BLOCKED) &&
                         !process->waits && thread_info_has_terminal(sample->pid);
    process->thread_wakes = sample->thread_wakes;
    process->library_wakes = sample->library_wakes;
    process->stack_hash = main->trace.stack_hash;
    process->globals_hash = main->trace.globals_hash;
    if (!process->stack_hash && !process->stack_deferred)
        return;
    process->shm_hash = memory_hash_shared(sample->pid);
    process->tcp_bytes = tcp_stats_bytes(sample->pid);

    /* Python's variables are not on the stack, so one step of a loop may look like the next. */
    if (process->stack_hash && earlier && earlier->trace.stack_hash == process->stack_hash &&
        !has_slept_through(&main->info, &earlier->info)) {
        process_sample_read_python(sample);
        process->python_hash = py_spy_hash(sample->python, sample->pid);
    }
}

static void sample_thread(struct process_sample *sample, struct tracer *tracer,
                          const struct process_sample *before, int64_t limit)
{
    struct thread_sample *thread = &sample->threads[sample->count];
    const struct thread_sample *earlier = find_thread(before, thread->info.tid);
    bool is_due =
        earlier && limit > 0 && sample->time - earlier->steady_since >= timing_first_stop(limit);

    trace_thread(tracer, thread, earlier, is_due ? &earlier->steady : NULL);
    update_steady(sample, thread, earlier);
}

void process_sample_take(struct process_sample *sample, struct process_state *process,
                         struct process_sample *before, const struct sample_options *options)
{
    pid_t tids[THREADS_MAX];
    size_t listed = thread_info_list(process->pid, tids, THREADS_MAX);
    struct tracer tracer = {.pid = process->pid,
                            .may_stop = options->detail != DETAIL_MOTION,
                            .gentle = options->gentle};

    *sample = (struct process_sample){.pid = process->pid, .time = clock_steady()};
    if (before) {
        sample->history = before->history;
        before->history = NULL;
        sample->library_wakes = before->library_wakes;
        sample->thread_wakes = before->thread_wakes;
    }
    sample->threads = calloc(listed + 1, sizeof(*sample->threads));
    for (size_t i = 0; sample->threads && i < listed; i++) {
        struct thread_sample *thread = &sample->threads[sample->count];

        if (thread_info_read(process->pid, tids[i], &thread->info)) {
            sample_thread(sample, &tracer, before, options->limit);
            add_thread_activity(sample, thread, before, process);
            sample->count++;
        } else if (i == 0) {
            break;
        }
    }
    unwinder_destroy(tracer.unwinder);
    if (!sample->threads || sample->count == 0) {
        process->state = THREAD_RUNNING;
        return;
    }

    /* A thread that has ended has run too. */
    sample->thread_wakes += before && sample->count < before->count;
    update_stack_history(sample, process, options->limit);
    describe_main(sample, before, process);
}

void process_sample_note_motion(struct process_sample *sample)
{
    struct thread_sample *main = sample->threads;

    if (sample->count == 0)
        return;
    restart_steady(main, sample->time);
    if (!is_deferred(main) && !main->info.stop_sleeps) {
        memory_history_destroy(sample->history);
        sample->history = NULL;
    }
}

void process_sample_clear(struct process_sample *sample)
{
    for (size_t i = 0; i < sample->count; i++)
        json_decref(sample->threads[i].trace.stack);
    free(sample->threads);
    memory_history_destroy(sample->history);
    json_decref(sample->python);
}

void process_sample_read_python(struct process_sample *sample)
{
    if (sample->count == 0 || !sample->threads[0].trace.in_python || sample->py_spy_tried)
        return;
    sample->python = py_spy_dump(sample->pid);
    sample->lacks_py_spy = !sample->python && errno == ENOENT;
    sample->py_spy_tried = true;
}

static json_t *stack_from_proc(pid_t pid, const struct thread_info *info)
{
    struct wait_channel channel = thread_info_wait_channel(pid, info->tid);
    json_t *stack = json_array();

    if (info->state != THREAD_RUNNING && channel.name[0])
        json_array_append_new(stack, json_sprintf("%s (kernel)", SANITIZED(channel.name, 64)));
    json_array_append_new(stack, json_sprintf("? (%s)", SANITIZED(info->name, 32)));
    return stack;
}

static bool is_named(const json_t *frame)
{
    return json_is_string(frame) && json_string_value(frame)[0] != '?';
}

json_t *process_sample_stack(const struct process_sample *sample, size_t thread, size_t *place)
{
    const struct trace *trace = &sample->threads[thread].trace;
    const struct thread_info *info = &sample->threads[thread].info;

    *place = 0;
    if (!trace->stack)
        return stack_from_proc(sample->pid, info);

    json_t *stack = json_array();

    if (trace->in_call) {
        json_array_append(stack, json_array_get(trace->stack, 0));
        *place = is_named(json_array_get(trace->stack, 1));
    }

    size_t own;

    if (py_spy_add_frames(sample->python, sample->pid, info->tid, stack, &own) > 0) {
        *place = trace->in_call + own;
        return stack;
    }
    json_decref(stack);
    /* For a thread that is caught in a linker stub, use the stub's caller. */
    if (!is_named(json_array_get(trace->stack, *place)) &&
        is_named(json_array_get(trace->stack, *place + 1)))
        ++*place;
    return json_incref(trace->stack);
}
