/* SPDX-License-Identifier: MIT */
#pragma once

/* Sets of ranks, and their text form "0-3,7". */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/text/error.h"
#include "common/text/text.h"

/* Ranks are below this. */
#define RANK_LIMIT (UINT32_C(1) << 24)
#define RANK_NONE UINT32_MAX

/* From `first` to `last`, both included. */
struct rankrange {
    uint32_t first;
    uint32_t last;
};

/* Ascending ranges that neither overlap nor touch. Start from {0}; read the fields freely. */
struct rankset {
    struct rankrange *ranges;
    size_t count;
    size_t capacity;
};

/* Frees the ranges, and leaves the set empty and usable. */
void rankset_clear(struct rankset *set);

/* Both return 0, or -1 with the set unchanged if memory ran out or the range is invalid. Adding in
 * ascending order costs O(1) for each range. */
int rankset_add(struct rankset *set, uint32_t first, uint32_t last);
int rankset_add_set(struct rankset *set, const struct rankset *more);

bool rankset_has(const struct rankset *set, uint32_t rank);
uint32_t rankset_size(const struct rankset *set);

/* The lowest member that is `rank` or above, or RANK_NONE. */
uint32_t rankset_next(const struct rankset *set, uint32_t rank);

/* Replaces `set` by text such as "0-3,7", in any order. An empty text is the empty set. */
int rankset_parse(struct rankset *set, const char *text, struct error *error);

/* Adds "0-3,7" to `out`. */
void rankset_format(const struct rankset *set, struct text *out);

/* For people: at most `most` ranges, and then ",... (512 in all)". */
void rankset_format_short(const struct rankset *set, size_t max, struct text *out);

/* The same with a noun: "rank 5" or "ranks 0-3,7". */
void rankset_name(const struct rankset *set, size_t max, struct text *out);
