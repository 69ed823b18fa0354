/* SPDX-License-Identifier: MIT */
#include "common/status/rankset.h"

#include <stdlib.h>
#include <string.h>

#include "common/text/sanitize.h"

#define SHOWN_SIZE 48

void rankset_clear(struct rankset *set)
{
    free(set->ranges);
    *set = (struct rankset){0};
}

static int reserve(struct rankset *set, size_t count)
{
    if (set->ranges && count <= set->capacity)
        return 0;

    struct rankrange *ranges = reallocarray(set->ranges, 2 * count, sizeof *ranges);

    if (!ranges)
        return -1;
    set->ranges = ranges;
    set->capacity = 2 * count;
    return 0;
}

/* The index of the first range that ends at or above `rank`, or the count. */
static size_t locate(const struct rankset *set, uint32_t rank)
{
    size_t low = 0;
    size_t high = set->count;

    if (high == 0 || set->ranges[high - 1].last < rank)
        return high;
    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (set->ranges[middle].last < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Adds a range that starts no lower than the last one does. There must be room for it. */
static void append(struct rankset *set, struct rankrange range)
{
    if (set->count == 0 || range.first > set->ranges[set->count - 1].last + 1)
        set->ranges[set->count++] = range;
    else if (range.last > set->ranges[set->count - 1].last)
        set->ranges[set->count - 1].last = range.last;
}

int rankset_add(struct rankset *set, uint32_t first, uint32_t last)
{
    if (first > last || last >= RANK_LIMIT || reserve(set, set->count + 1) < 0)
        return -1;
    if (set->count == 0 || first >= set->ranges[set->count - 1].first) {
        append(set, (struct rankrange){first, last});
        return 0;
    }

    size_t start = locate(set, first > 0 ? first - 1 : 0);
    size_t end = start;

    for (; end < set->count && set->ranges[end].first <= last + 1; end++) {
        if (set->ranges[end].first < first)
            first = set->ranges[end].first;
        if (set->ranges[end].last > last)
            last = set->ranges[end].last;
    }
    memmove(set->ranges + start + 1, set->ranges + end, (set->count - end) * sizeof *set->ranges);
    set->ranges[start] = (struct rankrange){first, last};
    set->count = set->count + 1 - (end - start);
    return 0;
}

static int merge(struct rankset *set, const struct rankset *more)
{
    struct rankset both = {0};
    size_t i = 0;
    size_t j = 0;

    if (reserve(&both, set->count + more->count) < 0)
        return -1;
    while (i < set->count || j < more->count) {
        bool ours =
            j == more->count || (i < set->count && set->ranges[i].first < more->ranges[j].first);

        append(&both, ours ? set->ranges[i++] : more->ranges[j++]);
    }
    rankset_clear(set);
    *set = both;
    return 0;
}

int rankset_add_set(struct rankset *set, const struct rankset *more)
{
    if (set == more || more->count == 0)
        return 0;
    if (more->count == 1)
        return rankset_add(set, more->ranges[0].first, more->ranges[0].last);
    if (set->count > 0 && more->ranges[0].first < set->ranges[set->count - 1].first)
        return merge(set, more);
    if (reserve(set, set->count + more->count) < 0)
        return -1;
    for (size_t i = 0; i < more->count; i++)
        append(set, more->ranges[i]);
    return 0;
}

bool rankset_has(const struct rankset *set, uint32_t rank)
{
    size_t i = locate(set, rank);

    return i < set->count && set->ranges[i].first <= rank;
}

uint32_t rankset_size(const struct rankset *set)
{
    uint32_t size = 0;

    for (size_t i = 0; i < set->count; i++)
        size += set->ranges[i].last - set->ranges[i].first + 1;
    return size;
}

uint32_t rankset_next(const struct rankset *set, uint32_t rank)
{
    size_t i = locate(set, rank);

    if (i == set->count)
        return RANK_NONE;
    return set->ranges[i].first > rank ? set->ranges[i].first : rank;
}

/* Reads digits, if there are any. A number that is too large reads as RANK_LIMIT or more. */
static bool read_rank(const char **cursor, uint32_t *rank)
{
    const char *start = *cursor;

    for (*rank = 0; **cursor >= '0' && **cursor <= '9'; ++*cursor) {
        if (*rank < RANK_LIMIT)
            *rank = *rank * 10 + (uint32_t)(**cursor - '0');
    }
    return *cursor > start;
}

/* Reads "7" or "0-3" up to a comma or the end. Returns what is wrong with it, or NULL. */
static const char *read_range(const char **cursor, struct rankrange *range)
{
    bool good = read_rank(cursor, &range->first);

    range->last = range->first;
    if (good && **cursor == '-') {
        ++*cursor;
        good = read_rank(cursor, &range->last);
    }
    if (!good || (**cursor != ',' && **cursor != '\0'))
        return "is not a set of ranks: write it like 0-3,7";
    if (range->first >= RANK_LIMIT || range->last >= RANK_LIMIT)
        return "has a rank that is too large: the highest is 16777215";
    if (range->first > range->last)
        return "has a range that runs backwards: put the lower rank first";
    return NULL;
}

static int by_first(const void *a, const void *b)
{
    const struct rankrange *left = a;
    const struct rankrange *right = b;

    return (left->first > right->first) - (left->first < right->first);
}

/* Sorts and merges ranges that were stored in input order. */
static void normalise(struct rankset *set)
{
    size_t count = set->count;

    qsort(set->ranges, count, sizeof *set->ranges, by_first);
    set->count = 0;
    for (size_t i = 0; i < count; i++)
        append(set, set->ranges[i]);
}

int rankset_parse(struct rankset *set, const char *text, struct error *error)
{
    struct rankset parsed = {0};
    const char *cursor = text;

    if (*text == '\0') {
        rankset_clear(set);
        return 0;
    }
    do {
        struct rankrange range;
        const char *problem = read_range(&cursor, &range);

        if (problem || reserve(&parsed, parsed.count + 1) < 0) {
            rankset_clear(&parsed);
            return error_set(error, "%s %s", SANITIZED(text, SHOWN_SIZE),
                             problem ? problem : "cannot be read: out of memory");
        }
        parsed.ranges[parsed.count++] = range;
    } while (*cursor++ == ',');
    normalise(&parsed);
    rankset_clear(set);
    *set = parsed;
    return 0;
}

void rankset_format(const struct rankset *set, struct text *out)
{
    rankset_format_short(set, set->count, out);
}

void rankset_format_short(const struct rankset *set, size_t max, struct text *out)
{
    for (size_t i = 0; i < set->count && i < max; i++) {
        const struct rankrange *range = &set->ranges[i];
        const char *comma = i > 0 ? "," : "";

        if (range->first == range->last)
            text_add(out, "%s%u", comma, range->first);
        else
            text_add(out, "%s%u-%u", comma, range->first, range->last);
    }
    if (set->count > max)
        text_add(out, "%s... (%u in all)", max > 0 ? "," : "", rankset_size(set));
}

void rankset_name(const struct rankset *set, size_t max, struct text *out)
{
    text_add(out, rankset_size(set) == 1 ? "rank " : "ranks ");
    rankset_format_short(set, max, out);
}
