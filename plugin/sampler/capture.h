/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/sampler/task.h"

/* Copies of a thread's registers and stack, to be unwound while the thread runs on. */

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

/* Frames beyond this are read from the live thread: they are the ones that change least. */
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

/* Whether the thread is still in the run in which `task` saw it, or asleep in the same place: one
 * that polls may have slept again since. If not, errno is EAGAIN. */
bool capture_is_valid(pid_t pid, const struct task *task);

/* Copies a thread that is `in_call`, without stopping it. Returns 0, or -1 with errno set. */
int capture_asleep(pid_t pid, const struct task *task, struct capture *capture);

/* Waits for `patience` at most until a running thread is either asleep, or has run for a while
 * without sleeping: one that only wakes to poll is to be seen asleep. `before` is an earlier
 * reading. Returns whether it is so, with `task` up to date. */
bool capture_settle(pid_t pid, struct task *task, const struct task *before, int64_t timeout);
