/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Children of the sampler. Their deadline is a timer of the kernel's, so it holds also while the
 * child, the sampler and the agent are all stopped. */

/* As fork. The child leads a process group, and is killed when the sampler ends or `timeout` has
 * passed. After an exec the deadline is only a SIGALRM, in whole seconds. */
pid_t child_fork(int64_t timeout);

/* Waits for the child until `deadline`, and then kills what is left of its group. It never blocks
 * for long: one that cannot die is reaped by a later call. Returns the child's exit code, or -1 if
 * it did not exit by itself. */
int child_end(pid_t child, int64_t deadline);
