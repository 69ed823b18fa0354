/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <sys/types.h>

/* Gets Python's stacks from py-spy, which reads them without stopping the process. */

/* A new dump of all threads. NULL on failure, with errno ENOENT if py-spy is not on the PATH. */
json_t *py_spy_dump(pid_t pid);

/* Appends a thread's frames to `stack`, the innermost first, and returns how many. `own` gets the
 * index of the innermost one that is not in an installed package, or 0. */
size_t py_spy_add_frames(const json_t *dump, pid_t pid, pid_t tid, json_t *stack, size_t *own);

/* A hash of the main thread's lines and local variables, or 0. */
uint64_t py_spy_hash(const json_t *dump, pid_t pid);
