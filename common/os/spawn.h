/* SPDX-License-Identifier: MIT */
#pragma once

/* Starts child processes, and waits for them with a deadline. */

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/text/text.h"

/* How to start a program. It runs in a new session with only these descriptors. All its signals are
 * blocked, and have their default actions. */
struct spawn {
    const char *path; /* searched for in PATH if it has no slash */
    char *const *argv;
    char *const *envp;
    const int *fds;                /* fds[i] becomes descriptor i; -1 for /dev/null */
    int fd_count;                  /* 3 or more */
    bool orphan;                   /* fork twice, so that it is not the caller's child */
    const struct spawn_user *user; /* to switch to, if the caller is root; or NULL */
};

struct spawn_user {
    uid_t uid;
    gid_t gid;
    const gid_t *groups;
    int group_count;
};

/* Returns after the exec: the pid (0 for an orphan), or -1 with errno set. An exec that takes over
 * 2 s, as on a hung file system, counts as successful. Safe in a process with threads. */
pid_t spawn_program(const struct spawn *spawn);

/* Reaps a child, waiting until `deadline` on the steady clock at most. Returns what waitpid does,
 * which is 0 if the child still runs. `status` may be NULL. */
pid_t spawn_wait(pid_t pid, int64_t deadline, int *status);

/* Runs argv[0] with the caller's environment and no input, and adds the first `max` bytes of its
 * stdout to `out`. Its stderr goes there too if `errors` is set, and is otherwise discarded.
 * Returns the wait status, or -1 with errno set. After `timeout` microseconds its process group is
 * killed, and errno is ETIMEDOUT. */
int spawn_capture(char *const *argv, bool errors, int64_t timeout, size_t max, struct text *out);

/* Calls `test` in a forked child that has no descriptors, so that a hung file system or name server
 * blocks the caller for `timeout` at most. Returns the result, or -1 with errno set. */
int spawn_test(bool (*test)(const void *arg), const void *arg, int64_t timeout);
