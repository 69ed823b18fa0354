/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Captures a thread by stopping it. This is the last resort: a stop can cut a system call short. */
#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "plugin/sampler/capture.h"
#include "plugin/sampler/child.h"

#define STOP_TIMEOUT SECOND

#if defined(__x86_64__)

/* The kernel's internal codes for restarting a call: always, and unless a signal handler runs. */
#define ERESTARTNOINTR 513
#define ERESTARTNOHAND 514

/* The code segment of 64-bit programs. Other programs number their system calls differently. */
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

/* Such a call never sleeps, yet a stop cuts it short. It consumes nothing, so it can restart. */
static bool reads_generated_bytes(pid_t tid, const struct user_regs_struct *r)
{
    bool reads = r->orig_rax == SYS_read || r->orig_rax == SYS_readv || r->orig_rax == SYS_pread64;

    return r->cs == CODE_SEGMENT && (r->orig_rax == SYS_getrandom ||
                                     (reads && thread_info_has_endless_device(tid, (int)r->rdi)));
}

/* Restarts a system call that the stop has cut short, such as an epoll_wait that had just begun. */
static void undo_interruption(struct thread_info *info)
{
    struct user_regs_struct r;

    if (ptrace(PTRACE_GETREGS, info->tid, NULL, &r) < 0 || (int64_t)r.orig_rax < 0)
        return;
    info->call_restarted = (int64_t)r.rax > 0 && reads_generated_bytes(info->tid, &r);
    if (info->call_restarted || ((int64_t)r.rax == -EINTR && r.orig_rax != SYS_close)) {
        r.rax = (uint64_t)(info->call_restarted ? -ERESTARTNOINTR : -ERESTARTNOHAND);
        ptrace(PTRACE_SETREGS, info->tid, NULL, &r);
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

#if REGISTERS_PRESERVED

/* What the tracing child hands back, in memory that it shares with the sampler. */
struct result {
    int error;
    struct thread_info info;
    struct capture capture;
};

/* Runs in the child, whose exit or death detaches the thread on every path. */
static int stop_and_copy(pid_t pid, struct thread_info *info, struct capture *capture)
{
    pid_t tid = info->tid;
    siginfo_t stop;

    /* Seizing disturbs nothing. The check comes after it, to be as close to the stop as can be. */
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) < 0 || !capture_is_valid(pid, info))
        return -1;
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);

    /* The stop may be for a signal of the program's own. WNOWAIT leaves that with the thread, so
     * it is delivered even if we die here. */
    if (waitid(P_PID, (id_t)tid, &stop, WSTOPPED | WEXITED | WNOWAIT | __WALL) < 0 ||
        stop.si_code != CLD_TRAPPED) {
        errno = ESRCH;
        return -1;
    }
#ifdef __x86_64__
    /* Even a thread that was seen asleep may have woken since, and begun another call. */
    if (stop.si_status == (SIGTRAP | PTRACE_EVENT_STOP << 8))
        undo_interruption(info);
#endif

    long pending = stop.si_status >> 8 == PTRACE_EVENT_STOP ? 0 : stop.si_status;
    int result = read_registers(tid, capture) == 0 ? capture_copy_stack(tid, capture) : -1;

    ptrace(PTRACE_DETACH, tid, NULL, pending);
    capture->only_sp = false;
    info->stop_sleeps = info->state == THREAD_RUNNING ? 1 : 2;
    info->sleeps += info->stop_sleeps;
    return result;
}

/* If a tracer gets stuck, only its death frees the thread. So the tracer is a child with a
 * deadline, and the sampler survives with its earlier samples. */
int capture_ptrace(pid_t pid, struct thread_info *info, struct capture *capture)
{
    struct result *result =
        mmap(NULL, sizeof(*result), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (result == MAP_FAILED)
        return -1;
    result->info = *info;
    result->error = ETIMEDOUT;

    pid_t child = child_fork(STOP_TIMEOUT);

    if (child == 0) {
        result->error = stop_and_copy(pid, &result->info, &result->capture) < 0 ? errno : 0;
        _exit(0);
    }

    bool ended = child > 0 && child_end(child, clock_steady() + STOP_TIMEOUT) == 0;
    int error = ended ? result->error : ETIMEDOUT;

    if (!error) {
        *info = result->info;
        *capture = result->capture;
    }
    munmap(result, sizeof(*result));
    errno = error;
    return error ? -1 : 0;
}

#else

int capture_ptrace(pid_t pid, struct thread_info *info, struct capture *capture)
{
    errno = ENOEXEC;
    return -1;
}

#endif
