/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/sampler/capture.h"

/* The last resort, since a stop can cut short a call that the thread is just beginning.
 *
 * Stops a thread that is `restartable` or has settled, copies it and lets it go: within a second,
 * whatever happens to the sampler. It adds to `task->sleeps` what the stop does, and may set
 * `task->repeats`. Returns 0, or -1 with errno set: to EAGAIN if the thread has not kept to what
 * `task` says, and to ETIMEDOUT if it did not stop in time. */
int stop_capture(pid_t pid, struct task *task, struct capture *capture);
