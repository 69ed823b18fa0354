/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/sampler/capture.h"

/* Captures a running thread without stopping it: perf_event copies it in a timer interrupt, which
 * no system call notices. Returns 0, or -1 with errno set: to EAGAIN if the thread has gone to
 * sleep, to ETIMEDOUT if it has not run outside the kernel within `timeout`, and to another value
 * if perf_event is not allowed here. */
int perf_capture(pid_t pid, const struct thread_info *info, int64_t timeout,
                 struct capture *capture);
