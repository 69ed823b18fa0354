/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/hang/thread_info.h"

/* Copies a thread's registers and stack, so that they can be unwound while the thread runs on. */

/* DWARF's numbers for the general registers. On other machines only /proc is used. */
#if defined(__x86_64__)
#define REGISTER_COUNT 17
#define REGISTER_SP 7
#define REGISTERS_PRESERVED 0xf048 /* rbx, rbp, r12 to r15 */
#elif defined(__aarch64__)
#define REGISTER_COUNT 32
#define REGISTER_SP 31
#define REGISTERS_PRESERVED 0x3ff80000 /* x19 to x29 */
#else
#define REGISTER_COUNT 1
#define REGISTER_SP 0
#define REGISTERS_PRESERVED 0
#endif

/* Frames beyond this are read from the live thread. They are the ones that change least. */
#define CAPTURE_STACK_SIZE (32 << 10)

struct capture {
    uint64_t pc;
    uint64_t registers[REGISTER_COUNT];
    bool only_sp; /* the other registers are unknown */
    size_t stack_size;
    char stack[CAPTURE_STACK_SIZE];
};

/* Copies the stack from the capture's stack pointer on. Returns 0, or -1 with errno set. */
int capture_copy_stack(pid_t tid, struct capture *capture);

/* Whether the thread has not slept since `info` saw it running, or is asleep in the same place (a
 * polling thread may have woken in between). If not, errno is EAGAIN. */
bool capture_is_valid(pid_t pid, const struct thread_info *info);

/* Waits, for `timeout` at most, until a running thread is asleep or has run for a while without
 * sleeping, so that a thread that only wakes to poll is captured asleep. `before` is an earlier
 * reading. Returns whether that happened, and updates `info`. */
bool capture_settle(pid_t pid, struct thread_info *info, const struct thread_info *before,
                    int64_t timeout);

/* The three ways to capture a thread. Each returns 0, or -1 with errno set. */

/* For a thread that is `in_call`, from /proc. */
int capture_asleep(pid_t pid, const struct thread_info *info, struct capture *capture);

/* For a running thread, without a stop. errno is EAGAIN if it has gone to sleep, ETIMEDOUT if it
 * has not run outside the kernel within `timeout`, and anything else if perf_event is forbidden. */
int capture_perf(pid_t pid, const struct thread_info *info, int64_t timeout,
                 struct capture *capture);

/* Stops a thread that is `restartable` or has passed capture_settle. It resumes within a second,
 * whatever happens to the sampler. This updates `sleeps`, `stop_sleeps` and `call_restarted`. errno
 * is EAGAIN if the thread no longer matches `info`, and ETIMEDOUT if it did not stop in time. */
int capture_ptrace(pid_t pid, struct thread_info *info, struct capture *capture);
