/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "contrib/reshard/plan.h"

/* Reads slices of the plan as plain tar, from wherever their pieces lie. One for each thread. */
struct feed;

/* It keeps as many files open as each of `feeds` feeds may. */
struct feed *feed_new(struct job *job, unsigned feeds, struct fault *fault);
void feed_free(struct feed *feed);

int feed_start(struct feed *feed, const struct slice *slice, struct fault *fault);

/* Gives the next block, which lasts until the next call. The last one ends in tar's end mark.
 * Returns its size, 0 at the end, or -1. */
ssize_t feed_read(struct feed *feed, const void **block, struct fault *fault);

/* Of all blocks since the start. */
struct checksum feed_checksum(const struct feed *feed);

/* From now on, reading moves the job's meter until it has gone this much further. */
void feed_meter(struct feed *feed, uint64_t amount);
