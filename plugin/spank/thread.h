/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

#include "common/os/process.h"

/* Threads that the plugin runs inside srun and slurmstepd. */

/* Starts a thread with all signals blocked, so that it takes none from srun or slurmstepd. */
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

/* Gives the calling thread its own descriptor table, with only `fds` and the standard three.
 * Descriptors that it opens later are not inherited by other threads' children, and do not grow the
 * process's table, which would stall every thread for an RCU grace period. Returns false if the
 * table stays shared, so each descriptor must be closed by the thread that opened it. */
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

/* Returns false on a timeout, as when the thread waits for an exec from a hung file system. The
 * caller must then never free what the thread uses. */
static inline bool thread_join(pthread_t thread, int timeout_s)
{
    struct timespec deadline;

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += timeout_s;
    return pthread_timedjoin_np(thread, NULL, &deadline) == 0;
}
