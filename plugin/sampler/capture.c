/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/sampler/capture.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "plugin/sampler/memory.h"

/* A thread that yields as it spins gets many turns, and on a crowded node next to no time. */
#define STEADY_RUN (2 * MILLISECOND)
#define STEADY_TURNS 4

#if defined(__x86_64__)

/* The kernel's own codes for a call that starts again: always, and unless a signal handler runs. */
#define ERESTARTNOINTR 513
#define ERESTARTNOHAND 514

/* That of 64-bit programs. The others number their calls differently. */
#define CODE_SEGMENT 0x33

static int read_registers(pid_t tid, struct capture *capture)
{
    struct user_regs_struct r;
    struct iovec into = {&r, sizeof(r)};

    if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &into) < 0)
        return -1;
    if (into.iov_len != sizeof(r)) {
        errno = ENOEXEC;
        return -1;
    }

    uint64_t ordered[REGISTER_COUNT] = {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi,
                                        r.rbp, r.rsp, r.r8,  r.r9,  r.r10, r.r11,
                                        r.r12, r.r13, r.r14, r.r15, r.rip};

    memcpy(capture->registers, ordered, sizeof(ordered));
    capture->pc = r.rip;
    return 0;
}

/* Such a call never sleeps, yet a stop cuts it short. It consumes nothing, so it can be repeated.
 */
static bool makes_up_bytes(pid_t tid, const struct user_regs_struct *r)
{
    bool reads = r->orig_rax == SYS_read || r->orig_rax == SYS_readv || r->orig_rax == SYS_pread64;

    return r->cs == CODE_SEGMENT &&
           (r->orig_rax == SYS_getrandom || (reads && task_has_endless_device(tid, (int)r->rdi)));
}

/* A running thread may have been in a call, or have entered one such as epoll_wait just as we
 * stopped it. */
static void undo_interruption(struct task *task)
{
    struct user_regs_struct r;

    if (ptrace(PTRACE_GETREGS, task->tid, NULL, &r) < 0 || (int64_t)r.orig_rax < 0)
        return;
    task->repeats = (int64_t)r.rax > 0 && makes_up_bytes(task->tid, &r);
    if (task->repeats || ((int64_t)r.rax == -EINTR && r.orig_rax != SYS_close)) {
        r.rax = (uint64_t)(task->repeats ? -ERESTARTNOINTR : -ERESTARTNOHAND);
        ptrace(PTRACE_SETREGS, task->tid, NULL, &r);
    }
}

#elif defined(__aarch64__)

static int read_registers(pid_t tid, struct capture *capture)
{
    struct user_regs_struct r;

    if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &(struct iovec){&r, sizeof(r)}) < 0)
        return -1;
    memcpy(capture->registers, r.regs, sizeof(r.regs));
    capture->registers[REGISTER_SP] = r.sp;
    capture->pc = r.pc;
    return 0;
}

#endif

static int copy_stack(pid_t tid, struct capture *capture)
{
    capture->stack_size =
        memory_read(tid, capture->registers[REGISTER_SP], capture->stack, CAPTURE_STACK_SIZE);
    return capture->stack_size > 0 ? 0 : -1;
}

/* The thread must still be in the run in which it was seen, or asleep in the same place: one that
 * polls may have slept again since. */
static bool is_unchanged(pid_t pid, const struct task *task)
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
    return copy_stack(task->tid, capture) == 0 && is_unchanged(pid, task) ? 0 : -1;
}

bool capture_settle(pid_t pid, struct task *task, const struct task *before, int64_t patience)
{
    int64_t deadline = clock_steady() + patience;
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

#if REGISTERS_PRESERVED

int capture_stopped(pid_t pid, struct task *task, struct capture *capture)
{
    pid_t tid = task->tid;
    int status;

    if (!is_unchanged(pid, task) || ptrace(PTRACE_SEIZE, tid, NULL, NULL) < 0)
        return -1;
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    if (waitpid(tid, &status, __WALL) < 0 || !WIFSTOPPED(status)) {
        errno = ESRCH;
        return -1;
    }

    /* The stop may be for a signal of the program's own, which must go on its way. */
    long pending = status >> 16 == PTRACE_EVENT_STOP ? 0 : WSTOPSIG(status);
    int result = read_registers(tid, capture) == 0 ? copy_stack(tid, capture) : -1;

#ifdef __x86_64__
    /* Also a thread that was seen asleep may have woken since, and begun another call. */
    if (status >> 16 == PTRACE_EVENT_STOP && WSTOPSIG(status) == SIGTRAP)
        undo_interruption(task);
#endif
    ptrace(PTRACE_DETACH, tid, NULL, pending);
    capture->only_sp = false;
    task->sleeps += task->pose == POSE_RUNNING ? 1 : 2;
    return result;
}

#else

int capture_stopped(pid_t pid, struct task *task, struct capture *capture)
{
    errno = ENOEXEC;
    return -1;
}

#endif
