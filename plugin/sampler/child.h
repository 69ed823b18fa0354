/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Forks children with a deadline. The kernel enforces it, so it holds even while the child, the
 * sampler and the agent are all stopped. */

/* As fork. The child leads a process group, and is killed when the sampler ends or `timeout` has
 * passed. After an exec the deadline is only a SIGALRM, in whole seconds. */
pid_t child_fork(int64_t timeout);

/* Waits for the child until `deadline`, and then kills what is left of its process group. A child
 * that cannot die yet is reaped by a later call. Returns the exit code, or -1 if it did not exit by
 * itself. */
int child_end(pid_t child, int64_t deadline);
