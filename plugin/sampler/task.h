/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/hang/family.h"

/* What /proc tells of threads and processes without disturbing them. */

struct task {
    pid_t tid;
    char name[16];
    enum pose pose;
    uint64_t sleeps;
    uint64_t turns; /* on a CPU */
    int64_t cpu;
    int64_t user_cpu; /* the part outside the kernel, in whole clock ticks */
    bool in_call;     /* it is not running, and the next three could be read */
    bool restartable; /* its call would go on after a stop as if there had been none */
    uint64_t sp;
    uint64_t pc;
    uint64_t stop_sleeps; /* how many of `sleeps` a stop has just added */
    bool repeats;         /* a stop cut its call short, so it has been made to start that again */
};

/* Returns false if the thread has gone. */
bool task_read(pid_t pid, pid_t tid, struct task *task);

/* Whether two readings show a thread that has kept to one thing: it has run on with next to no
 * sleep, or is asleep in the same call. */
bool task_is_steady(const struct task *now, const struct task *then);

/* Stores the threads of a process, the main one first. Returns how many, up to `most`. */
size_t task_list(pid_t pid, pid_t *tids, size_t most);

/* The kernel function in which a thread sleeps, or "". */
struct wait_channel {
    char name[64];
};
struct wait_channel task_wait_channel(pid_t pid, pid_t tid);

/* How much a thread has read and written; with a `tid` of 0, the process and the children that it
 * has reaped. send and recv do not count. */
uint64_t task_bytes(pid_t pid, pid_t tid);

/* Whether its standard input is one. */
bool task_has_terminal(pid_t pid);

/* Whether `fd` is /dev/zero, /dev/urandom or the like. It looks at no file of another name. */
bool task_has_endless_device(pid_t tid, int fd);

/* Lists the live processes of a rank, with pid, parent, background, cpu and pose filled in.
 * Returns how many; 0 if `root` has gone. */
size_t task_family(pid_t root, struct member members[FAMILY_MAX]);
