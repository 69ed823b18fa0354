/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads a slice of the plan as one plain tar stream, from wherever its pieces are stored. */
#pragma once

#include "contrib/reshard/shard_plan.h"

struct slice_reader;

/* Each thread needs its own reader. The limit on open files is divided among `threads` readers. */
struct slice_reader *slice_reader_new(struct context *ctx, unsigned threads, struct fault *fault);
void slice_reader_free(struct slice_reader *reader);

int slice_reader_start(struct slice_reader *reader, const struct slice *slice, struct fault *fault);

/* Gives the next block, valid until the next call. The last block ends in tar's end mark. Returns
 * the block's size, 0 at the end, or -1. */
ssize_t slice_reader_read(struct slice_reader *reader, const void **block, struct fault *fault);

/* The checksum of all blocks since slice_reader_start. */
struct checksum slice_reader_checksum(const struct slice_reader *reader);

/* Counts the next `amount` bytes that are read as the phase's progress. */
void slice_reader_count_progress(struct slice_reader *reader, uint64_t amount);
