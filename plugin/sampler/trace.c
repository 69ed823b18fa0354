/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/sampler/trace.h"

#include <errno.h>

#include "common/text/units.h"
#include "plugin/sampler/memory.h"

#define MAIN_TIMEOUT (300 * MILLISECOND)
#define OTHER_THREAD_TIMEOUT (20 * MILLISECOND)
#define TRIES 12
#define MODULES_MAX 8

/* x86-64 keeps the return address just below the caller's part of the stack. */
#ifdef __x86_64__
#define RETURN_SLOT 8
#else
#define RETURN_SLOT 0
#endif

struct trace_request {
    struct tracer *tracer;
    struct thread_info *info;
    const struct thread_info *steady;
    int64_t timeout;
    bool deferred;
};

static bool has_long_been_steady(const struct trace_request *request)
{
    return request->steady && thread_info_is_steady(request->info, request->steady);
}

static bool may_stop(const struct trace_request *request)
{
    bool exempt = request->tracer->gentle && request->info->state == THREAD_RUNNING;

    return (request->tracer->may_stop && !exempt) || has_long_been_steady(request);
}

static int run_unwinder(struct tracer *tracer, const struct capture *capture,
                        struct unwind_result *unwound)
{
    if (!tracer->unwinder && !(tracer->unwinder = unwinder_create(tracer->pid))) {
        errno = ENOEXEC;
        return -1;
    }
    unwinder_run(tracer->unwinder, capture, unwound);
    return 0;
}

/* /proc shows only the stack pointer and the pc. Code that keeps a frame pointer needs that too. */
static int unwind_asleep(struct trace_request *request, struct capture *capture,
                         struct unwind_result *unwound)
{
    struct tracer *tracer = request->tracer;

    if (capture_asleep(tracer->pid, request->info, capture) < 0 ||
        run_unwinder(tracer, capture, unwound) < 0)
        return -1;
    if (unwound->complete || !request->info->restartable)
        return 0;
    request->deferred = !may_stop(request);
    if (request->deferred)
        return 0;
    if (capture_ptrace(tracer->pid, request->info, capture) < 0)
        return errno == EAGAIN ? -1 : 0;
    return run_unwinder(tracer, capture, unwound);
}

static int unwind_running(struct trace_request *request, struct capture *capture,
                          struct unwind_result *unwound)
{
    struct tracer *tracer = request->tracer;

    if (capture_perf(tracer->pid, request->info, request->timeout, capture) == 0)
        return run_unwinder(tracer, capture, unwound);
    if (errno == EAGAIN)
        return -1;

    /* A thread that perf_event missed is in a long system call, or gets no CPU. It is stopped only
     * once it has been steady for long. */
    if (errno == ETIMEDOUT && !has_long_been_steady(request))
        return -1;
    request->deferred = !may_stop(request);
    if (request->deferred) {
        errno = EBUSY;
        return -1;
    }
    if (capture_ptrace(tracer->pid, request->info, capture) < 0)
        return -1;
    return run_unwinder(tracer, capture, unwound);
}

static int unwind(struct trace_request *request, const struct thread_info *before,
                  struct unwind_result *unwound)
{
    static struct capture capture;
    struct thread_info *info = request->info;
    pid_t pid = request->tracer->pid;
    char byte;

    /* Reading address 0 always fails, but errno tells whether the memory may be read at all. */
    if (memory_read(info->tid, 0, &byte, 1) == 0 && errno != EFAULT)
        return -1;
    for (int i = 0; i < TRIES && capture_settle(pid, info, before, request->timeout); i++) {
        errno = EAGAIN;
        if (info->in_call && unwind_asleep(request, &capture, unwound) == 0)
            return 0;
        if (info->state == THREAD_RUNNING && unwind_running(request, &capture, unwound) == 0)
            return 0;
        if (errno != EAGAIN || !thread_info_read(pid, info->tid, info))
            return -1;
    }
    errno = EAGAIN;
    return -1;
}

static const struct symbol *symbol_at(struct tracer *tracer, const struct unwind_result *unwound,
                                      size_t index)
{
    return unwinder_symbol(tracer->unwinder, unwound->frames[index].address);
}

/* Returns the index of the frame that called the library which the thread is in. */
static size_t find_caller(struct tracer *tracer, const struct unwind_result *unwound,
                          struct trace *trace)
{
    size_t caller = 0;

    while (caller < unwound->count && symbol_at(tracer, unwound, caller)->kind == FRAME_SYSTEM)
        caller++;
    trace->in_thread_pool =
        caller < unwound->count && symbol_at(tracer, unwound, caller)->kind == FRAME_THREADS;
    for (size_t i = caller; i < unwound->count; i++) {
        const struct symbol *symbol = symbol_at(tracer, unwound, i);

        trace->in_python |= symbol->in_python;
        if (symbol->kind == FRAME_WAIT || symbol->kind == FRAME_QUERY) {
            trace->waits = symbol->kind == FRAME_WAIT;
            caller = i + 1;
        }
    }
    return caller;
}

/* Ranks that do the same must get the same text. So a library shows only as the call into it, and
 * a running frame only as its function. */
static json_t *format_stack(struct tracer *tracer, const struct unwind_result *unwound,
                            size_t caller)
{
    json_t *stack = json_array();

    json_array_append_new(
        stack, json_string(symbol_at(tracer, unwound, caller ? caller - 1 : 0)->function));
    for (size_t i = caller ? caller : 1; i < unwound->count; i++) {
        const struct symbol *symbol = symbol_at(tracer, unwound, i);
        bool outermost = i == unwound->count - 1 && unwound->complete;

        if (symbol->kind != FRAME_SYSTEM && !outermost && json_array_size(stack) < TRACE_FRAMES_MAX)
            json_array_append_new(stack, json_string(symbol->line));
    }
    return stack;
}

static uint64_t hash_stack(struct tracer *tracer, const struct unwind_result *unwound,
                           size_t caller)
{
    uint64_t bottom = unwound->frames[caller].sp;
    uint64_t top = unwound->frames[unwound->count - 1].sp;
    uint64_t hash = unwound->frames[caller].registers;

    for (size_t i = caller; i < unwound->count; i++)
        hash = memory_hash(hash, &unwound->frames[i].address, sizeof(uint64_t));
    return bottom && top > bottom ? memory_hash_range(hash, tracer->pid, bottom, top - bottom)
                                  : hash;
}

static bool add_if_new(uint64_t *modules, size_t *count, uint64_t module)
{
    for (size_t i = 0; i < *count; i++) {
        if (modules[i] == module)
            return false;
    }
    modules[(*count)++] = module;
    return true;
}

/* Hashes the global variables of the modules on the stack, except the library in which the thread
 * waits, whose variables change as it spins. */
static uint64_t hash_globals(struct tracer *tracer, const struct unwind_result *unwound,
                             size_t caller)
{
    uint64_t modules[UNWIND_FRAMES_MAX];
    size_t count = 0;
    size_t hashed = 0;
    uint64_t hash = 0;

    for (size_t i = 0; i < unwound->count && hashed < MODULES_MAX; i++) {
        uint64_t address = unwound->frames[i].address;

        if (add_if_new(modules, &count, unwinder_module(tracer->unwinder, address)) &&
            i >= caller && symbol_at(tracer, unwound, i)->kind == FRAME_OWN) {
            hash = unwinder_hash_globals(tracer->unwinder, address, hash);
            hashed++;
        }
    }
    return hash;
}

struct trace trace_take(struct tracer *tracer, struct thread_info *info,
                        const struct thread_info *before, const struct thread_info *steady)
{
    static struct unwind_result unwound;
    struct trace_request request = {
        .tracer = tracer,
        .info = info,
        .steady = steady,
        .timeout = info->tid == tracer->pid ? MAIN_TIMEOUT : OTHER_THREAD_TIMEOUT,
    };
    int result = unwind(&request, before, &unwound);
    struct trace trace = {.deferred = request.deferred};

    if (result < 0) {
        trace.forbidden = errno == EPERM || errno == EACCES || errno == ENOSYS;
        return trace;
    }
    if (unwound.count == 0)
        return trace;

    size_t caller = find_caller(tracer, &unwound, &trace);

    trace.in_call = caller > 0;
    trace.stack = format_stack(tracer, &unwound, caller);
    if (info->tid == tracer->pid && caller < unwound.count && !trace.deferred &&
        process_state_polls(&(struct process_state){.state = info->state, .waits = trace.waits})) {
        trace.stack_hash = hash_stack(tracer, &unwound, caller);
        trace.globals_hash = hash_globals(tracer, &unwound, caller);
        trace.hashed_from = unwound.frames[caller].sp - RETURN_SLOT;
    }
    return trace;
}
