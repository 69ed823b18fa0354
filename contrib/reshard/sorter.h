/* SPDX-License-Identifier: GPL-2.0-or-later */
/* An external sort of byte strings, in the order of memcmp. Sorters turn items into sorted runs on
 * disk, and a merge reads the runs of any number of sorters as one sequence. */
#pragma once

#include <stddef.h>

#include "contrib/reshard/progress.h"

#define SORTER_ITEM_MAX 8192
#define SORTER_MEMORY_MIN ((size_t)512 * 1024)

/* The files PREFIX.0, PREFIX.1 and so on. Sorters in several threads may share them. */
struct sorted_runs {
    struct path prefix;
    _Atomic uint64_t count;
};

struct sorter;

/* Never uses more than `memory` bytes, and touches only as many as it needs. Here and for a merge,
 * `memory` is at least SORTER_MEMORY_MIN. */
struct sorter *sorter_new(struct sorted_runs *runs, size_t memory, struct fault *fault);
int sorter_add(struct sorter *sorter, const void *item, size_t size, struct fault *fault);

/* Writes the items that are still in memory as a run. */
int sorter_flush(struct sorter *sorter, struct fault *fault);

/* Flushes the sorter if `result` is 0, and frees it; it may be NULL otherwise. Returns 0 or -1. */
int sorter_finish(struct sorter *sorter, int result, struct fault *fault);

struct merge;

/* If there are too many runs to read at once in `memory`, some are first merged into `scratch`. */
struct merge *merge_new(struct sorted_runs *scratch, size_t memory, struct progress *progress,
                        struct fault *fault);

/* Takes ownership of the files of `runs`, and removes each once it has been read. */
int merge_add(struct merge *merge, const struct sorted_runs *runs, struct fault *fault);

/* Gives the next item, valid until the next call. Returns 1, 0 at the end, or -1. */
int merge_next(struct merge *merge, const unsigned char **item, size_t *size, struct fault *fault);
void merge_free(struct merge *merge);
