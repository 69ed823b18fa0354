/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

#include "common/os/process.h"

#define THREAD_JOIN_SECONDS 2

/* Starts a thread that takes none of its host's signals. */
static inline bool thread_start(pthread_t *thread, void *(*run)(void *), void *arg)
{
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    int result = pthread_create(thread, NULL, run, arg);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result == 0;
}

/* Gives the calling thread a descriptor table of its own, with only these and the standard three.
 * What it opens then is not inherited by its host's children, and does not make the host's table
 * grow, which stalls a process with threads for an RCU grace period. Returns false if the table
 * stays shared; so each descriptor must be closed by the thread that opened it. */
static inline bool thread_keep_descriptors(const int *fds, size_t count)
{
    int last = STDERR_FILENO;

    if (unshare(CLONE_FILES) < 0)
        return false;
    for (size_t i = 0; i < count; i++)
        last = fds[i] > last ? fds[i] : last;
    process_close_from(last + 1);
    for (int fd = STDERR_FILENO + 1; fd < last; fd++) {
        size_t i = 0;

        while (i < count && fds[i] != fd)
            i++;
        if (i == count)
            close(fd);
    }
    return true;
}

/* Returns false if it has not ended in time, as when it waits for an exec from a hung file system.
 * All that it uses must then be left alone, until the process exits. */
static inline bool thread_join(pthread_t thread)
{
    struct timespec deadline;

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += THREAD_JOIN_SECONDS;
    return pthread_timedjoin_np(thread, NULL, &deadline) == 0;
}
