/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/hang/rank_activity.h"

/* Reads the state of threads and processes from /proc, without disturbing them. */

struct thread_info {
    pid_t tid;
    char name[16];
    enum thread_state state;
    uint64_t sleeps; /* voluntary context switches */
    uint64_t turns;  /* how often it has been scheduled */
    int64_t cpu;
    int64_t user_cpu; /* the part outside the kernel, in whole clock ticks */
    bool in_call;     /* it is not running, and the next three fields are valid */
    bool restartable; /* its system call would resume unnoticed after a ptrace stop */
    uint64_t sp;
    uint64_t pc;
    uint64_t stop_sleeps; /* how many of `sleeps` a ptrace stop has just added */
    bool call_restarted;  /* a ptrace stop cut its system call short, and the call was restarted */
};

/* Returns false if the thread has gone. */
bool thread_info_read(pid_t pid, pid_t tid, struct thread_info *info);

/* Whether, between two readings, a thread has kept running with almost no sleep, or is asleep in
 * the same call. */
bool thread_info_is_steady(const struct thread_info *now, const struct thread_info *then);

/* Stores the threads of a process, the main one first. Returns how many, up to `most`. */
size_t thread_info_list(pid_t pid, pid_t *tids, size_t most);

/* The kernel function in which a thread sleeps, or "". */
struct wait_channel {
    char name[64];
};
struct wait_channel thread_info_wait_channel(pid_t pid, pid_t tid);

/* How much a thread has read and written; with a `tid` of 0, the process and the children that it
 * has reaped. send and recv do not count. */
uint64_t thread_info_io_bytes(pid_t pid, pid_t tid);

/* The inode of the pipe that `fd` refers to, or 0 if it is no pipe. */
ino_t thread_info_pipe_inode(pid_t pid, int fd);

/* Whether its standard input is a terminal. */
bool thread_info_has_terminal(pid_t pid);

/* Whether `fd` is /dev/zero, /dev/urandom or the like. It never stats a file of another name, which
 * could block. */
bool thread_info_has_endless_device(pid_t tid, int fd);

/* Lists the live processes of a rank, with pid, parent, background, cpu and state filled in.
 * Returns how many; 0 if `root` has gone. */
size_t thread_info_list_processes(pid_t root, struct process_state processes[RANK_PROCESSES_MAX]);
