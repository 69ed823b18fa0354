/* SPDX-License-Identifier: MIT */
#include "common/hang/process_state.h"

#include <sys/param.h>

bool process_state_polls(const struct process_state *process)
{
    if (process->waits && (process->state == THREAD_RUNNING || process->state == THREAD_POLL))
        return true;
    return process->state == THREAD_SLEEP;
}

static bool differ(uint64_t hash, uint64_t other)
{
    return hash && other && hash != other;
}

/* Heartbeats use sockets too, so TCP traffic counts only if no other thread can have caused it. */
static bool has_traffic(const struct process_state *now, const struct process_state *before)
{
    return now->thread_wakes == before->thread_wakes &&
           now->library_wakes == before->library_wakes && now->tcp_bytes != before->tcp_bytes;
}

/* The evidence that needs no stack. The earlier sample may not have gathered it. */
static bool has_messages(const struct process_state *now, const struct process_state *before)
{
    return differ(now->shm_hash, before->shm_hash) ||
           (before->tcp_bytes && has_traffic(now, before));
}

static bool has_slept_through(const struct process_state *now, const struct process_state *before)
{
    return now->state != THREAD_RUNNING && before->state != THREAD_RUNNING &&
           now->sleeps == before->sleeps;
}

static bool has_moved(const struct process_state *now, const struct process_state *before)
{
    if (now->state == THREAD_STOPPED && before->state == THREAD_STOPPED)
        return now->cpu != before->cpu;
    if (has_slept_through(now, before))
        return false;
    if (now->stack_deferred)
        return now->state_changed ||
               (now->state != THREAD_RUNNING && now->state != THREAD_SLEEP &&
                now->state != THREAD_POLL) ||
               has_messages(now, before);
    if (!process_state_polls(now) || !now->stack_hash)
        return true;
    if (before->stack_deferred)
        return now->stack_unchanged == 0 || has_messages(now, before);
    if (now->stack_hash != before->stack_hash || now->shm_hash != before->shm_hash ||
        differ(now->python_hash, before->python_hash))
        return true;

    /* Loggers write global variables too. */
    return (now->thread_wakes == before->thread_wakes &&
            now->globals_hash != before->globals_hash) ||
           has_traffic(now, before);
}

/* A wait that is found in a deferred stack began when that stack last changed. */
static void backdate_wait(struct process_state *now, int64_t time)
{
    now->main_moved = MAX(now->main_moved, time - now->stack_unchanged);
    if (now->waits)
        now->wait_began = now->main_moved;
    now->main_moved = MAX(now->main_moved, time - now->max_backdate);
    now->any_moved = MAX(now->any_moved, now->main_moved);
}

void process_state_compare(struct process_state *now, const struct process_state *before,
                           int64_t time)
{
    now->main_moved = now->any_moved = time;
    now->computed = before ? before->computed : 0;
    if (now->threads_compute || (now->computes && !now->waits))
        now->computed = time;
    if (!before)
        return;

    now->did_io = now->io_bytes != before->io_bytes;
    if (now->did_io || has_moved(now, before)) {
        now->advanced = ((now->waits || before->waits) && now->state != THREAD_STOPPED) ||
                        (now->stack_deferred && has_messages(now, before));
        return;
    }
    now->main_moved = before->main_moved;
    now->wait_began = before->wait_began;
    if (now->thread_wakes == before->thread_wakes)
        now->any_moved = before->any_moved;
    if (before->stack_deferred && !now->stack_deferred && !has_slept_through(now, before))
        backdate_wait(now, time);
}
