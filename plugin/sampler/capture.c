/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/sampler/capture.h"

#include <errno.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "plugin/sampler/memory.h"

/* A thread that yields as it spins is scheduled often, but on a crowded node gets little time. */
#define STEADY_RUN (2 * MILLISECOND)
#define STEADY_TURNS 4

int capture_copy_stack(pid_t tid, struct capture *capture)
{
    capture->stack_size =
        memory_read(tid, capture->registers[REGISTER_SP], capture->stack, CAPTURE_STACK_SIZE);
    return capture->stack_size > 0 ? 0 : -1;
}

bool capture_is_valid(pid_t pid, const struct thread_info *info)
{
    struct thread_info now;
    bool same = thread_info_read(pid, info->tid, &now) && now.state == info->state &&
                now.pc == info->pc && now.sp == info->sp &&
                (now.state != THREAD_RUNNING || now.sleeps == info->sleeps);

    if (!same)
        errno = EAGAIN;
    return same;
}

int capture_asleep(pid_t pid, const struct thread_info *info, struct capture *capture)
{
    capture->pc = info->pc;
    capture->registers[REGISTER_SP] = info->sp;
    capture->only_sp = true;
    return capture_copy_stack(info->tid, capture) == 0 && capture_is_valid(pid, info) ? 0 : -1;
}

bool capture_settle(pid_t pid, struct thread_info *info, const struct thread_info *before,
                    int64_t timeout)
{
    int64_t deadline = clock_steady() + timeout;
    struct thread_info since = *before;

    while (info->state == THREAD_RUNNING) {
        if (info->sleeps != since.sleeps)
            since = *info;
        else if (info->cpu - since.cpu >= STEADY_RUN || info->turns - since.turns >= STEADY_TURNS)
            break;
        if (clock_steady() >= deadline)
            return false;
        usleep(STEADY_RUN);
        if (!thread_info_read(pid, info->tid, info))
            return false;
    }
    return true;
}
