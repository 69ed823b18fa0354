/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "contrib/reshard/meter.h"

/* Threads that share out a range of numbered tasks. */
struct crew;

typedef int crew_worker(struct crew *crew, void *arg, struct fault *fault);

/* Runs `worker` in up to `threads` threads, the caller's among them, and waits for all. The first
 * one that fails halts the meter, and so the others; `fault` is that one's. */
int crew_run(unsigned threads, uint64_t first, uint64_t end, crew_worker *worker, void *arg,
             struct meter *meter, struct fault *fault);

/* Gives a worker its next task. False when there are no more. */
bool crew_next(struct crew *crew, uint64_t *task);
