/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/sampler/trace.h"

#include <errno.h>
#include <string.h>

#include "common/text/units.h"
#include "plugin/sampler/memory.h"
#include "plugin/sampler/perf.h"
#include "plugin/sampler/stop.h"

#define MAIN_TIMEOUT (300 * MILLISECOND)
#define SIDE_TIMEOUT (20 * MILLISECOND)
#define TRIES 12
#define MODULES_MAX 8

/* x86-64 keeps the return address just below the caller's part of the stack. */
#ifdef __x86_64__
#define RETURN_SLOT 8
#else
#define RETURN_SLOT 0
#endif

/* The tracing of one thread. */
struct attempt {
    struct tracer *tracer;
    struct task *task;
    const struct task *steady;
    int64_t timeout;
    bool deferred;
};

void tracer_clear(struct tracer *tracer)
{
    unwinder_destroy(tracer->unwinder);
    tracer->unwinder = NULL;
}

static bool may_stop(const struct attempt *attempt)
{
    bool spared = attempt->tracer->spares_running && attempt->task->pose == POSE_RUNNING;

    return (attempt->tracer->may_stop && !spared) ||
           (attempt->steady && task_is_steady(attempt->task, attempt->steady));
}

static int run_unwinder(struct tracer *tracer, const struct capture *capture,
                        struct unwound *unwound)
{
    if (!tracer->unwinder && !(tracer->unwinder = unwinder_create(tracer->pid))) {
        errno = ENOEXEC;
        return -1;
    }
    unwinder_run(tracer->unwinder, capture, unwound);
    return 0;
}

/* /proc shows only two of its registers. Code that keeps a frame pointer needs a third. */
static int unwind_asleep(struct attempt *attempt, struct capture *capture, struct unwound *unwound)
{
    struct tracer *tracer = attempt->tracer;

    if (capture_asleep(tracer->pid, attempt->task, capture) < 0 ||
        run_unwinder(tracer, capture, unwound) < 0)
        return -1;
    if (unwound->complete || !attempt->task->restartable)
        return 0;
    attempt->deferred = !may_stop(attempt);
    if (attempt->deferred)
        return 0;
    if (stop_capture(tracer->pid, attempt->task, capture) < 0)
        return errno == EAGAIN ? -1 : 0;
    return run_unwinder(tracer, capture, unwound);
}

static int unwind_running(struct attempt *attempt, struct capture *capture, struct unwound *unwound)
{
    struct tracer *tracer = attempt->tracer;

    if (perf_capture(tracer->pid, attempt->task, attempt->timeout, capture) == 0)
        return run_unwinder(tracer, capture, unwound);
    if (errno == EAGAIN)
        return -1;

    /* One that perf_event did not catch is in a long call, or gets no CPU. It is only missed, until
     * it has been so for long. */
    if (errno == ETIMEDOUT && !(attempt->steady && task_is_steady(attempt->task, attempt->steady)))
        return -1;
    attempt->deferred = !may_stop(attempt);
    if (attempt->deferred) {
        errno = EBUSY;
        return -1;
    }
    if (stop_capture(tracer->pid, attempt->task, capture) < 0)
        return -1;
    return run_unwinder(tracer, capture, unwound);
}

static int unwind(struct attempt *attempt, const struct task *before, struct unwound *unwound)
{
    static struct capture capture;
    struct task *task = attempt->task;
    pid_t pid = attempt->tracer->pid;
    char byte;

    /* No address is 0, so this fails either way; but it says whether we may look at all. */
    if (memory_read(task->tid, 0, &byte, 1) == 0 && errno != EFAULT)
        return -1;
    for (int i = 0; i < TRIES && capture_settle(pid, task, before, attempt->timeout); i++) {
        errno = EAGAIN;
        if (task->in_call && unwind_asleep(attempt, &capture, unwound) == 0)
            return 0;
        if (task->pose == POSE_RUNNING && unwind_running(attempt, &capture, unwound) == 0)
            return 0;
        if (errno != EAGAIN || !task_read(pid, task->tid, task))
            return -1;
    }
    errno = EAGAIN;
    return -1;
}

static const struct symbol *symbol_at(struct tracer *tracer, const struct unwound *unwound,
                                      size_t index)
{
    return unwinder_symbol(tracer->unwinder, unwound->frames[index].address);
}

/* Returns the index of the site: the frame that called the library which the thread is in. */
static size_t find_site(struct tracer *tracer, const struct unwound *unwound, struct trace *trace)
{
    size_t site = 0;

    while (site < unwound->count && symbol_at(tracer, unwound, site)->kind == FRAME_SYSTEM)
        site++;
    trace->idles = site < unwound->count && symbol_at(tracer, unwound, site)->kind == FRAME_THREADS;
    for (size_t i = site; i < unwound->count; i++) {
        const struct symbol *symbol = symbol_at(tracer, unwound, i);

        trace->interprets |= symbol->interprets;
        if (symbol->kind == FRAME_WAIT || symbol->kind == FRAME_QUERY) {
            trace->waits = symbol->kind == FRAME_WAIT;
            site = i + 1;
        }
    }
    return site;
}

/* Ranks that do the same must get the same text. So a library shows only as the call into it, and
 * a running frame only as its function. */
static json_t *write_stack(struct tracer *tracer, const struct unwound *unwound, size_t site)
{
    json_t *stack = json_array();

    json_array_append_new(stack,
                          json_string(symbol_at(tracer, unwound, site ? site - 1 : 0)->function));
    for (size_t i = site ? site : 1; i < unwound->count; i++) {
        const struct symbol *symbol = symbol_at(tracer, unwound, i);
        bool starts = i == unwound->count - 1 && unwound->complete;

        if (symbol->kind != FRAME_SYSTEM && !starts && json_array_size(stack) < TRACE_FRAMES_MAX)
            json_array_append_new(stack, json_string(symbol->line));
    }
    return stack;
}

static uint64_t hash_site(struct tracer *tracer, const struct unwound *unwound, size_t site)
{
    uint64_t bottom = unwound->frames[site].sp;
    uint64_t top = unwound->frames[unwound->count - 1].sp;
    uint64_t hash = unwound->frames[site].registers;

    for (size_t i = site; i < unwound->count; i++)
        hash = memory_fold(hash, &unwound->frames[i].address, sizeof(uint64_t));
    return bottom && top > bottom ? memory_fold_range(hash, tracer->pid, bottom, top - bottom)
                                  : hash;
}

static bool remember(uint64_t *modules, size_t *count, uint64_t module)
{
    for (size_t i = 0; i < *count; i++) {
        if (modules[i] == module)
            return false;
    }
    modules[(*count)++] = module;
    return true;
}

/* The variables of every module on the stack, less those of the library in which the thread waits:
 * they change as it spins. */
static uint64_t hash_data(struct tracer *tracer, const struct unwound *unwound, size_t site)
{
    uint64_t modules[UNWOUND_MAX];
    size_t count = 0;
    size_t hashed = 0;
    uint64_t hash = 0;

    for (size_t i = 0; i < unwound->count && hashed < MODULES_MAX; i++) {
        uint64_t address = unwound->frames[i].address;

        if (remember(modules, &count, unwinder_module(tracer->unwinder, address)) && i >= site &&
            symbol_at(tracer, unwound, i)->kind == FRAME_OWN) {
            hash = unwinder_fold_data(tracer->unwinder, address, hash);
            hashed++;
        }
    }
    return hash;
}

struct trace trace_take(struct tracer *tracer, struct task *task, const struct task *before,
                        const struct task *steady)
{
    static struct unwound unwound;
    struct attempt attempt = {
        .tracer = tracer,
        .task = task,
        .steady = steady,
        .timeout = task->tid == tracer->pid ? MAIN_TIMEOUT : SIDE_TIMEOUT,
    };
    int result = unwind(&attempt, before, &unwound);
    struct trace trace = {.deferred = attempt.deferred};

    if (result < 0) {
        trace.forbidden = errno == EPERM || errno == EACCES || errno == ENOSYS;
        return trace;
    }
    if (unwound.count == 0)
        return trace;

    size_t site = find_site(tracer, &unwound, &trace);

    trace.in_call = site > 0;
    trace.stack = write_stack(tracer, &unwound, site);
    if (task->tid == tracer->pid && site < unwound.count && !trace.deferred &&
        member_polls(&(struct member){.pose = task->pose, .waits = trace.waits})) {
        trace.fingerprint = hash_site(tracer, &unwound, site);
        trace.data = hash_data(tracer, &unwound, site);
        trace.owned = unwound.frames[site].sp - RETURN_SLOT;
    }
    return trace;
}
