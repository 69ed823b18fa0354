/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <signal.h>

#include "contrib/reshard/job.h"

/* The file in the work folder by which the first rank to give up tells the others. */
#define MONITOR_ABORT_MARK "abort"

/* A thread that shows a job's progress, and halts its meter when the run has to end. */
struct monitor {
    struct job *job;
    bool prints; /* a line now and then, where there is no terminal for a bar */
    pthread_t thread;
    sigset_t signals;
    atomic_bool ending;
    atomic_int signal; /* the one that asked us to end, or 0 */
    atomic_bool told;  /* whether another rank has given up */
};

/* Call it before any other thread starts: it blocks the signals that it takes. */
int monitor_start(struct monitor *monitor, struct job *job, bool prints, struct fault *fault);
void monitor_stop(struct monitor *monitor);
