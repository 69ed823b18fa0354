/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Threads that share a range of numbered work items. */
#pragma once

#include "contrib/reshard/progress.h"

struct thread_pool;

typedef int thread_pool_body(struct thread_pool *pool, void *arg, struct fault *fault);

/* Runs `body` in up to `threads` threads, including the caller's, and waits for all. The first
 * thread that fails fills in `fault`, and cancels `progress` to stop the others. */
int thread_pool_run(unsigned threads, uint64_t first, uint64_t end, thread_pool_body *body,
                    void *arg, struct progress *progress, struct fault *fault);

/* Takes the next work item. False when there are no more. */
bool thread_pool_next(struct thread_pool *pool, uint64_t *item);
