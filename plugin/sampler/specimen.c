/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/sampler/specimen.h"

#include <errno.h>
#include <stdlib.h>

#include "common/hang/timing.h"
#include "common/os/clock.h"
#include "common/text/sanitize.h"
#include "plugin/sampler/memory.h"
#include "plugin/sampler/python.h"
#include "plugin/sampler/traffic.h"

#define THREADS_MAX 1024
#define MISSES_MAX 2

/* A thread computes if it uses more than a twentieth of a core, and more than a trickle could. */
#define COMPUTING_SHARE 20
#define COMPUTING_LEAST (5 * MILLISECOND)

static const struct thread *find_thread(const struct specimen *specimen, pid_t tid)
{
    for (size_t i = 0; specimen && i < specimen->count; i++) {
        if (specimen->threads[i].task.tid == tid)
            return &specimen->threads[i];
    }
    return NULL;
}

static bool has_slept_through(const struct task *now, const struct task *before)
{
    if (now->pose == POSE_STOPPED && before->pose == POSE_STOPPED)
        return now->pc == before->pc && now->sp == before->sp;
    return now->pose != POSE_RUNNING && now->sleeps == before->sleeps;
}

/* A long call that each round made start again would never end. */
static bool still_repeats(const struct task *now, const struct task *before)
{
    return before->repeats && now->pose == POSE_RUNNING && now->user_cpu == before->user_cpu;
}

static void keep_trace(struct thread *thread, const struct thread *before)
{
    thread->trace = before->trace;
    json_incref(thread->trace.stack);
}

/* A thread that polls fast may slip through our fingers. One miss among thousands of ranks must not
 * pass for progress, and a library's own thread stays one. */
static void cover_miss(struct thread *thread, const struct thread *before, bool is_main)
{
    const struct trace *last = &before->trace;
    bool never_sleeps = thread->trace.deferred && thread->task.sleeps == before->task.sleeps;
    bool polls = last->stack && (last->waits || last->deferred) && !never_sleeps;

    if (is_main ? polls && before->misses < MISSES_MAX
                : last->waits || (last->idles && thread->trace.deferred)) {
        thread->misses = before->misses + 1;
        keep_trace(thread, before);
    }
}

static void trace_thread(struct tracer *tracer, struct thread *thread, const struct thread *before,
                         const struct task *steady)
{
    struct task first = thread->task;
    bool may_complete = before && before->trace.deferred && (steady || tracer->may_stop);

    thread->lasting =
        before && before->lasting && has_slept_through(&first, &before->task) && !may_complete;
    thread->task.repeats = before && still_repeats(&first, &before->task);
    if (thread->lasting || thread->task.repeats) {
        keep_trace(thread, before);
        return;
    }
    thread->trace = trace_take(tracer, &thread->task, before ? &before->task : &first, steady);
    thread->lasting = first.pose != POSE_RUNNING && thread->trace.stack;
    if (before && !thread->trace.stack && !thread->trace.forbidden)
        cover_miss(thread, before, thread->task.tid == tracer->pid);
}

/* Its stack is unknown for now, but a stop may yet show it. */
static bool is_unread(const struct thread *thread)
{
    const struct trace *trace = &thread->trace;

    return trace->deferred ||
           (!trace->stack && !trace->forbidden && thread->task.pose == POSE_RUNNING);
}

static void restart_steady(struct thread *thread, int64_t now)
{
    thread->steady = thread->task;
    thread->steady_since = now;
}

/* A main thread that was stopped stays open to stops until it moves, since only the next one can
 * tell whether it has. Any other must have kept steady for long again. */
static void follow_steady(const struct specimen *specimen, struct thread *thread,
                          const struct thread *before)
{
    uint64_t stop_sleeps = thread->task.stop_sleeps;

    thread->stop_sleeps = stop_sleeps + (before ? before->stop_sleeps : 0);
    if (before) {
        thread->steady = before->steady;
        thread->steady.sleeps += stop_sleeps;
        thread->steady_since = before->steady_since;
    }
    if (!before || (stop_sleeps && thread != specimen->threads) ||
        (is_unread(thread) && !thread->misses && !task_is_steady(&thread->task, &thread->steady)))
        restart_steady(thread, specimen->time);
}

/* On a crowded node a thread gets little time, but it computes if it never sleeps. */
static bool computes(const struct task *now, const struct task *before, int64_t elapsed)
{
    int64_t used = now->cpu - before->cpu;

    if (now->pose == POSE_RUNNING && before->pose == POSE_RUNNING &&
        now->sleeps - before->sleeps <= 1) /* our own stop is one */
        return true;
    return used > COMPUTING_LEAST && used > elapsed / COMPUTING_SHARE;
}

/* Without a trace, a library's threads cannot be told from the program's, and those of gloo wake
 * all the time. Then only a thread's I/O counts, if that can be seen. */
static uint64_t activity_of(pid_t pid, const struct thread *thread)
{
    if (thread->trace.forbidden && task_bytes(pid, 0) > 0)
        return task_bytes(pid, thread->task.tid);
    return thread->task.sleeps - thread->stop_sleeps;
}

static void count_thread(struct specimen *specimen, struct thread *thread,
                         const struct specimen *before, struct member *member)
{
    const struct thread *earlier = find_thread(before, thread->task.tid);
    struct task born = {.pose = POSE_BLOCKED};
    bool busy = before && computes(&thread->task, earlier ? &earlier->task : &born,
                                   specimen->time - before->time);

    /* It may as well be spinning in a wait. Which it is will be known once it may be stopped. */
    if (busy && is_unread(thread) && thread->task.pose == POSE_RUNNING &&
        thread->steady_since != specimen->time) {
        member->may_compute = true;
        busy = false;
    }
    member->communicates |= thread->trace.waits;
    if (thread == specimen->threads) {
        member->computes = busy;
        return;
    }
    thread->activity = activity_of(specimen->pid, thread);

    bool woke = !earlier || earlier->activity != thread->activity;

    if (thread->trace.waits) {
        specimen->library_wakes += woke;
    } else if (!thread->trace.idles) {
        member->helpers_compute |= busy;
        specimen->helper_wakes += woke;
    }
}

static void follow_stack(struct specimen *specimen, struct member *member, int64_t limit)
{
    const struct thread *main = specimen->threads;

    member->unread = is_unread(main);
    member->restless = main->steady_since == specimen->time;
    if (!member->unread && !specimen->history)
        return;
    specimen->history = history_update(specimen->history, specimen->pid, specimen->time);

    int64_t changed = history_changed(specimen->history, main->trace.owned);

    member->unchanged = changed ? specimen->time - changed : 0;
    member->credit = timing_credit(limit);
}

static void describe_main(struct specimen *specimen, const struct specimen *before,
                          struct member *member)
{
    const struct thread *main = specimen->threads;
    const struct thread *earlier = find_thread(before, specimen->pid);

    member->pose = main->task.pose;
    member->sleeps = main->task.sleeps - main->stop_sleeps;
    member->bytes = task_bytes(specimen->pid, specimen->pid);
    member->waits = main->trace.waits;
    member->hidden = main->trace.forbidden;
    member->prompts = (member->pose == POSE_POLL || member->pose == POSE_BLOCKED) &&
                      !member->waits && task_has_terminal(specimen->pid);
    member->helpers = specimen->helper_wakes;
    member->library = specimen->library_wakes;
    member->fingerprint = main->trace.fingerprint;
    member->data = main->trace.data;
    if (!member->fingerprint && !member->unread)
        return;
    member->shared = memory_hash_shared(specimen->pid);
    member->traffic = traffic_bytes(specimen->pid);

    /* Python's variables are not on the stack, so one step of a loop may look like the next. */
    if (member->fingerprint && earlier && earlier->trace.fingerprint == member->fingerprint &&
        !has_slept_through(&main->task, &earlier->task)) {
        specimen_read_python(specimen);
        member->script = python_hash(specimen->python, specimen->pid);
    }
}

static void take_thread(struct specimen *specimen, struct tracer *tracer,
                        const struct specimen *before, int64_t limit)
{
    struct thread *thread = &specimen->threads[specimen->count];
    const struct thread *earlier = find_thread(before, thread->task.tid);
    bool is_due =
        earlier && limit > 0 && specimen->time - earlier->steady_since >= timing_first_stop(limit);

    trace_thread(tracer, thread, earlier, is_due ? &earlier->steady : NULL);
    follow_steady(specimen, thread, earlier);
}

static void take_over(struct specimen *specimen, struct specimen *before)
{
    specimen->history = before->history;
    before->history = NULL;
    specimen->library_wakes = before->library_wakes;
    specimen->helper_wakes = before->helper_wakes;
}

void specimen_take(struct specimen *specimen, struct member *member, struct specimen *before,
                   const struct orders *orders)
{
    pid_t tids[THREADS_MAX];
    size_t listed = task_list(member->pid, tids, THREADS_MAX);
    struct tracer tracer = {.pid = member->pid,
                            .may_stop = orders->detail != DETAIL_MOTION,
                            .spares_running = orders->gentle};

    *specimen = (struct specimen){.pid = member->pid, .time = clock_steady()};
    if (before)
        take_over(specimen, before);
    specimen->threads = calloc(listed + 1, sizeof(*specimen->threads));
    for (size_t i = 0; specimen->threads && i < listed; i++) {
        struct thread *thread = &specimen->threads[specimen->count];

        if (task_read(member->pid, tids[i], &thread->task)) {
            take_thread(specimen, &tracer, before, orders->limit);
            count_thread(specimen, thread, before, member);
            specimen->count++;
        } else if (i == 0) {
            break;
        }
    }
    tracer_clear(&tracer);
    if (!specimen->threads || specimen->count == 0) {
        member->pose = POSE_RUNNING;
        return;
    }

    /* A thread that has ended has run too. */
    specimen->helper_wakes += before && specimen->count < before->count;
    follow_stack(specimen, member, orders->limit);
    describe_main(specimen, before, member);
}

void specimen_note_motion(struct specimen *specimen)
{
    struct thread *main = specimen->threads;

    if (specimen->count == 0)
        return;
    restart_steady(main, specimen->time);
    if (!is_unread(main) && !main->task.stop_sleeps) {
        history_destroy(specimen->history);
        specimen->history = NULL;
    }
}

void specimen_clear(struct specimen *specimen)
{
    for (size_t i = 0; i < specimen->count; i++)
        json_decref(specimen->threads[i].trace.stack);
    free(specimen->threads);
    history_destroy(specimen->history);
    json_decref(specimen->python);
    *specimen = (struct specimen){0};
}

void specimen_read_python(struct specimen *specimen)
{
    if (specimen->count == 0 || !specimen->threads[0].trace.interprets || specimen->py_spy_ran)
        return;
    specimen->python = python_dump(specimen->pid);
    specimen->lacks_py_spy = !specimen->python && errno == ENOENT;
    specimen->py_spy_ran = true;
}

static json_t *stack_from_proc(pid_t pid, const struct task *task)
{
    struct wait_channel channel = task_wait_channel(pid, task->tid);
    json_t *stack = json_array();

    if (task->pose != POSE_RUNNING && channel.name[0])
        json_array_append_new(stack, json_sprintf("%s (kernel)", SANITIZED(channel.name, 64)));
    json_array_append_new(stack, json_sprintf("? (%s)", SANITIZED(task->name, 32)));
    return stack;
}

static bool is_named(const json_t *frame)
{
    return json_is_string(frame) && json_string_value(frame)[0] != '?';
}

json_t *specimen_stack(const struct specimen *specimen, size_t thread, size_t *place)
{
    const struct trace *trace = &specimen->threads[thread].trace;
    const struct task *task = &specimen->threads[thread].task;

    *place = 0;
    if (!trace->stack)
        return stack_from_proc(specimen->pid, task);

    json_t *stack = json_array();

    if (trace->in_call) {
        json_array_append(stack, json_array_get(trace->stack, 0));
        *place = is_named(json_array_get(trace->stack, 1));
    }
    if (python_add_frames(specimen->python, specimen->pid, task->tid, stack) > 0) {
        *place = trace->in_call + python_own_frame(specimen->python, specimen->pid, task->tid);
        return stack;
    }
    json_decref(stack);
    /* A thread that is caught in a stub of the linker's is placed in its caller. */
    if (!is_named(json_array_get(trace->stack, *place)) &&
        is_named(json_array_get(trace->stack, *place + 1)))
        ++*place;
    return json_incref(trace->stack);
}
