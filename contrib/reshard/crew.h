/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Threads that share a range of numbered work items. */
#pragma once

#include "contrib/reshard/meter.h"

struct crew;

typedef int crew_worker(struct crew *crew, void *arg, struct fault *fault);

/* Runs `body` in up to `threads` threads, including the caller's, and waits for all. The first
 * thread that fails fills in `fault`, and cancels `progress` to stop the others. */
int crew_run(unsigned threads, uint64_t first, uint64_t end, crew_worker *worker, void *arg,
             struct meter *meter, struct fault *fault);

/* Takes the next work item. False when there are no more. */
bool crew_next(struct crew *crew, uint64_t *task);
