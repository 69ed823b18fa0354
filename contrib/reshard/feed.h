/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads a slice of the plan as one plain tar stream, from wherever its pieces are stored. */
#pragma once

#include "contrib/reshard/plan.h"

struct feed;

/* Each thread needs its own reader. The limit on open files is divided among `threads` readers. */
struct feed *feed_new(struct job *job, unsigned feeds, struct fault *fault);
void feed_free(struct feed *feed);

int feed_start(struct feed *feed, const struct slice *slice, struct fault *fault);

/* Gives the next block, valid until the next call. The last block ends in tar's end mark. Returns
 * the block's size, 0 at the end, or -1. */
ssize_t feed_read(struct feed *feed, const void **block, struct fault *fault);

/* The checksum of all blocks since slice_reader_start. */
struct checksum feed_checksum(const struct feed *feed);

/* Counts the next `amount` bytes that are read as the phase's progress. */
void feed_meter(struct feed *feed, uint64_t amount);
