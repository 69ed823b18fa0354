/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A phase's progress, and the thread that shows it. Every long loop reports its progress, and
 * learns from the result whether the run is cancelled. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>

#include "common/os/path.h"
#include "contrib/reshard/reshard_error.h"

struct progress {
    _Atomic(const char *) phase;
    _Atomic uint64_t done;
    _Atomic uint64_t total;
    atomic_bool cancelled;
};

static inline void progress_start(struct progress *progress, const char *phase, uint64_t total)
{
    progress->done = 0;
    progress->total = total;
    progress->phase = phase;
}

/* Returns 0, or -1 once the run is cancelled. */
static inline int progress_add(struct progress *progress, uint64_t amount, struct fault *fault)
{
    if (amount > 0)
        progress->done += amount;
    return progress->cancelled ? error_set(&fault->error, "the run was aborted") : 0;
}

/* A thread that reports the progress, and cancels it on a signal or when another rank has failed.
 * The caller fills in the first three fields. */
struct progress_monitor {
    struct progress *progress;
    struct path abort_marker; /* the first rank that fails creates this file */
    bool prints;              /* a line now and then, if there is no terminal for a bar */
    pthread_t thread;
    sigset_t signals;
    atomic_bool stopping;
    atomic_int signal; /* the signal that cancelled the run, or 0 */
    atomic_bool peer_aborted;
};

/* Call it before any other thread starts: it blocks the signals that the monitor waits for. */
int progress_monitor_start(struct progress_monitor *monitor, struct fault *fault);
void progress_monitor_stop(struct progress_monitor *monitor);

/* Erases the progress bar, if one is shown, so that other text can be printed. For any thread. */
void progress_erase_bar(void);
