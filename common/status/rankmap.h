/* SPDX-License-Identifier: MIT */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/status/rankset.h"
#include "common/status/status.h"

/* A rankmap gives some ranks a value, and answers in sorted, maximal runs of equal values. */
struct rankmap;

/* The map keeps its own copy of each distinct message. */
struct rankvalue {
    enum status status;
    const char *message; /* why it is Failed or Stopped; or NULL */
    int64_t duration;    /* of a Timeout */
};

bool rankvalue_equal(const struct rankvalue *a, const struct rankvalue *b);

/* `value.message` is valid until the map changes. */
struct rankrun {
    uint32_t first;
    uint32_t last;
    struct rankvalue value;
};

/* An empty map, or NULL if memory ran out. */
struct rankmap *rankmap_create(void);
void rankmap_destroy(struct rankmap *map);

/* Both return 0, or -1 with `error` filled in and `map` unchanged. */
int rankmap_set(struct rankmap *map, uint32_t first, uint32_t last, const struct rankvalue *value,
                struct error *error);

/* Copies the runs of `top` over `map`; ranks that `top` lacks keep their value. */
int rankmap_overlay(struct rankmap *map, const struct rankmap *top, struct error *error);

/* Returns false if `rank` has no value. */
bool rankmap_get(const struct rankmap *map, uint32_t rank, struct rankvalue *value);

/* How many ranks have `status`. Costs O(1). */
uint32_t rankmap_count(const struct rankmap *map, enum status status);

/* The first run at or above `from`, cut to start there:
 *     for (uint32_t r = 0; rankmap_next_run(map, r, &run); r = run.last + 1) */
bool rankmap_next_run(const struct rankmap *map, uint32_t from, struct rankrun *run);

/* The lowest rank at or above `from` that has a value, or RANK_NONE. */
uint32_t rankmap_next_rank(const struct rankmap *map, uint32_t from);

/* The lowest rank that is Failed or Timeout, or RANK_NONE. */
uint32_t rankmap_lowest_failed(const struct rankmap *map);

/* Fills empty `sets` with the ranks of each status. The caller clears them, also after -1. */
int rankmap_by_status(const struct rankmap *map, struct rankset sets[STATUS_COUNT]);

/* Calls `visit` once for each distinct value with all its ranks, in the order of their lowest rank.
 * Returns 0, or -1 if memory ran out. */
typedef void rankmap_visitor(const struct rankvalue *value, const struct rankset *ranks, void *arg);
int rankmap_invert(const struct rankmap *map, rankmap_visitor *visit, void *arg);

/* The bytes of memory that the map holds. */
size_t rankmap_footprint(const struct rankmap *map);
