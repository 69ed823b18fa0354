/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Threads that take turns at the numbered work items of a rank's share. */
#pragma once

#include "contrib/reshard/context.h"

struct thread_pool;

typedef int thread_pool_body(struct thread_pool *pool, void *arg, struct fault *fault);

/* Runs `body` in up to `threads` threads, including the caller's, and waits for all. The first
 * thread that fails fills in `fault`, and cancels the progress to stop the others. */
int thread_pool_run(struct context *ctx, const struct share *share, unsigned threads,
                    thread_pool_body *body, void *arg, struct fault *fault);

/* Takes the next work item. False when there are no more. */
bool thread_pool_next(struct thread_pool *pool, uint64_t *item);
