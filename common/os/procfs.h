/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Parsers for the files of /proc, as proc(5) describes them. They do no I/O and accept any text. A
 * parser that returns false leaves its result untouched. */

/* PID/stat, of a process or of one thread. Times are in clock ticks. */
struct process {
    char name[16];
    char state; /* R, S, D, T, Z and so on */
    pid_t parent;
    uint64_t user_ticks;
    uint64_t system_ticks;
    uint64_t reaped_ticks; /* user and system time of the children that it has waited for */
    uint64_t threads;
    uint64_t ignored; /* signal N is bit N - 1 */
    int wait_status;  /* of a zombie; -1 if the text lacks it */
};

bool procfs_stat(const char *text, struct process *process);

/* PID/syscall. For a running thread, only `running` is set. */
struct system_call {
    bool running;
    int64_t number; /* -1 if it is blocked outside any call */
    uint64_t sp;
    uint64_t pc;
};

bool procfs_syscall(const char *text, struct system_call *call);

/* PID/schedstat: microseconds on a CPU, and the number of time slices. Also returns false if the
 * kernel keeps no such statistics. */
bool procfs_schedstat(const char *text, int64_t *cpu, uint64_t *slices);

/* The number on the line that starts with `label`, as in PID/io and PID/status; or 0. */
uint64_t procfs_count(const char *text, const char *label);

/* PID/task/TID/children. Returns how many pids it stored, up to `max`. */
size_t procfs_children(const char *text, pid_t *pids, size_t max);

/* One line of PID/maps. */
struct mapping {
    uint64_t start;
    uint64_t size;
    bool writes_shared;
    const char *name; /* the rest of the line */
};

bool procfs_mapping(const char *line, struct mapping *mapping);
