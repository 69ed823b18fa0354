/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <time.h>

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

/* Returns false if it has not ended in time, as when it waits for an exec from a hung file system.
 * All that it uses must then be left alone, until the process exits. */
static inline bool thread_join(pthread_t thread)
{
    struct timespec deadline;

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += THREAD_JOIN_SECONDS;
    return pthread_timedjoin_np(thread, NULL, &deadline) == 0;
}
