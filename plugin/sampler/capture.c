/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/sampler/capture.h"

#include <errno.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "plugin/sampler/memory.h"

/* A thread that yields as it spins gets many turns, and on a crowded node next to no time. */
#define STEADY_RUN (2 * MILLISECOND)
#define STEADY_TURNS 4

int capture_copy_stack(pid_t tid, struct capture *capture)
{
    capture->stack_size =
        memory_read(tid, capture->registers[REGISTER_SP], capture->stack, CAPTURE_STACK_SIZE);
    return capture->stack_size > 0 ? 0 : -1;
}

bool capture_is_valid(pid_t pid, const struct task *task)
{
    struct task now;
    bool same = task_read(pid, task->tid, &now) && now.pose == task->pose && now.pc == task->pc &&
                now.sp == task->sp && (now.pose != POSE_RUNNING || now.sleeps == task->sleeps);

    if (!same)
        errno = EAGAIN;
    return same;
}

int capture_asleep(pid_t pid, const struct task *task, struct capture *capture)
{
    capture->pc = task->pc;
    capture->registers[REGISTER_SP] = task->sp;
    capture->only_sp = true;
    return capture_copy_stack(task->tid, capture) == 0 && capture_is_valid(pid, task) ? 0 : -1;
}

bool capture_settle(pid_t pid, struct task *task, const struct task *before, int64_t timeout)
{
    int64_t deadline = clock_steady() + timeout;
    struct task since = *before;

    while (task->pose == POSE_RUNNING) {
        if (task->sleeps != since.sleeps)
            since = *task;
        else if (task->cpu - since.cpu >= STEADY_RUN || task->turns - since.turns >= STEADY_TURNS)
            break;
        if (clock_steady() >= deadline)
            return false;
        usleep(STEADY_RUN);
        if (!task_read(pid, task->tid, task))
            return false;
    }
    return true;
}
