/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/text/text.h"

/* How to start a program. It gets these descriptors and no others, a session of its own, and every
 * signal blocked but otherwise as the system defaults it. */
struct spawn {
    const char *path;
    char *const *argv;
    char *const *envp;
    const int *fds;                /* fds[i] becomes descriptor i; -1 for /dev/null */
    int fd_count;                  /* 3 or more */
    bool orphan;                   /* it is not to be the caller's child */
    const struct spawn_user *user; /* to become for good, if the caller is root; or NULL */
};

struct spawn_user {
    uid_t uid;
    gid_t gid;
    const gid_t *groups;
    int group_count;
};

/* Returns once the program has been exec'ed: its pid (0 for an orphan), or -1 with errno set. An
 * exec that takes over 2 s, as on a hung file system, counts as done. It is safe in a process with
 * threads. */
pid_t spawn_program(const struct spawn *spawn);

/* Reaps a child, waiting until `deadline` on the steady clock at most. Returns what waitpid does,
 * which is 0 if the child still runs. `status` may be NULL. */
pid_t spawn_wait(pid_t pid, int64_t deadline, int *status);

/* Runs argv[0], which is a path, with the caller's environment and no input, and adds the first
 * `most` bytes of its standard output to `out`. Its standard error goes there too if `errors` is
 * set, and else nowhere. Returns its wait status, or -1 with errno set: ETIMEDOUT if it had not
 * ended after `timeout` microseconds. It is then killed with its process group. */
int spawn_capture(char *const *argv, bool errors, int64_t timeout, size_t most, struct text *out);

/* Calls `test` in a forked child that has no descriptors, so that a hung file system or name server
 * holds the caller for `timeout` at most. Returns its answer, or -1 with errno set. */
int spawn_test(bool (*test)(const void *arg), const void *arg, int64_t timeout);
