/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/sampler/capture.h"

/* Captures a thread by stopping it with ptrace. This is the last resort, since a stop can cut short
 * a system call that is just beginning.
 *
 * The thread must be `restartable`, or have passed capture_settle. It resumes within a second,
 * whatever happens to the sampler. The call adds the stop's sleeps to `info->sleeps`, and may set
 * `info->call_restarted`. Returns 0, or -1 with errno set: to EAGAIN if the thread no longer
 * matches `info`, and to ETIMEDOUT if it did not stop in time. */
int ptrace_capture(pid_t pid, struct thread_info *info, struct capture *capture);
