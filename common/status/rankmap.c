/* SPDX-License-Identifier: MIT */
/* Ranks are stored in blocks of equal size. A block is uniform, with one code for all its ranks, or
 * dense, with a code for each rank. It is dense only while its codes differ.
 *
 * A change is a list of spans, applied in three steps so that a failure changes nothing: `prepare`
 * allocates all the memory, `apply` cannot fail, and `compact` frees the arrays of the blocks that
 * have become uniform. */
#include "common/status/rankmap.h"

#include <stdlib.h>
#include <string.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "common/status/interned_values.h"

#define BLOCK_SIZE 2048U

struct block {
    uint32_t *codes;     /* NULL if it is uniform */
    uint32_t code;       /* if it is uniform */
    uint16_t boundaries; /* how many pairs of adjacent ranks differ */
};

struct rankmap {
    struct block *blocks;
    uint32_t block_count;
    uint32_t counts[STATUS_CODES]; /* indexed by a code's status bits; slot 0 is meaningless */
    struct interned_values values;
};

struct span {
    uint32_t first;
    uint32_t last;
    uint32_t code;
};

struct rankmap *rankmap_create(void)
{
    return calloc(1, sizeof(struct rankmap));
}

void rankmap_destroy(struct rankmap *map)
{
    if (!map)
        return;
    for (uint32_t i = 0; i < map->block_count; i++)
        free(map->blocks[i].codes);
    free(map->blocks);
    interned_values_clear(&map->values);
    free(map);
}

static uint32_t code_at(const struct rankmap *map, uint32_t rank)
{
    if (rank / BLOCK_SIZE >= map->block_count)
        return CODE_NONE;

    const struct block *block = &map->blocks[rank / BLOCK_SIZE];

    return block->codes ? block->codes[rank % BLOCK_SIZE] : block->code;
}

/* The first index from `from` up to `end` that does not hold `code`, or `end`. */
static uint32_t skip_codes(const uint32_t *codes, uint32_t from, uint32_t end, uint32_t code)
{
    enum {
        STRIDE = 64
    };

    /* The codes are all equal if they equal themselves shifted by one, which memcmp tests
     * fastest. */
    while (from + STRIDE <= end && codes[from] == code &&
           memcmp(codes + from, codes + from + 1, (STRIDE - 1) * sizeof *codes) == 0)
        from += STRIDE;
    while (from < end && codes[from] == code)
        from++;
    return from;
}

/* The first rank from `rank` on that does not have `code`, or the end of the blocks. */
static uint32_t skip_ranks(const struct rankmap *map, uint32_t rank, uint32_t code)
{
    for (uint32_t i = rank / BLOCK_SIZE; i < map->block_count; rank = ++i * BLOCK_SIZE) {
        const struct block *block = &map->blocks[i];

        if (block->codes) {
            uint32_t index = skip_codes(block->codes, rank % BLOCK_SIZE, BLOCK_SIZE, code);

            if (index < BLOCK_SIZE)
                return i * BLOCK_SIZE + index;
        } else if (block->code != code) {
            break;
        }
    }
    return rank;
}

static bool next_span(const struct rankmap *map, uint32_t from, struct span *span)
{
    span->first = skip_ranks(map, from, CODE_NONE);
    span->code = code_at(map, span->first);
    if (span->code == CODE_NONE)
        return false;
    span->last = skip_ranks(map, span->first, span->code) - 1;
    return true;
}

static int grow(struct rankmap *map, uint32_t rank)
{
    uint32_t count = 1;

    while (count <= rank / BLOCK_SIZE)
        count *= 2;

    struct block *blocks = reallocarray(map->blocks, count, sizeof *blocks);

    if (!blocks)
        return -1;
    memset(blocks + map->block_count, 0, (count - map->block_count) * sizeof *blocks);
    map->blocks = blocks;
    map->block_count = count;
    return 0;
}

static int make_dense(struct block *block)
{
    block->codes = calloc(BLOCK_SIZE, sizeof *block->codes);
    if (!block->codes)
        return -1;
    for (uint32_t i = 0; block->code != CODE_NONE && i < BLOCK_SIZE; i++)
        block->codes[i] = block->code;
    return 0;
}

/* Makes the block dense, if the code is to change between `rank` and the rank before it. */
static inline int allow_boundary(struct rankmap *map, uint32_t rank)
{
    if (rank % BLOCK_SIZE == 0 || map->blocks[rank / BLOCK_SIZE].codes)
        return 0;
    return make_dense(&map->blocks[rank / BLOCK_SIZE]);
}

static inline void compact_block(struct block *block)
{
    if (block->codes && block->boundaries == 0) {
        block->code = block->codes[0];
        free(block->codes);
        block->codes = NULL;
    }
}

static inline void compact(struct rankmap *map, const struct span *span)
{
    compact_block(&map->blocks[span->first / BLOCK_SIZE]);
    compact_block(&map->blocks[span->last / BLOCK_SIZE]);
}

/* Allocates what applying `span` will need, and fills in its code. */
static inline int prepare(struct rankmap *map, struct span *span, const struct rankvalue *value)
{
    if (span->last / BLOCK_SIZE >= map->block_count && grow(map, span->last) < 0)
        return -1;
    if (allow_boundary(map, span->first) == 0 && allow_boundary(map, span->last + 1) == 0) {
        span->code = interned_values_ref(&map->values, value, span->last - span->first + 1);
        if (span->code != CODE_NONE)
            return 0;
    }
    compact(map, span);
    return -1;
}

/* Updates the counts for `ranks` ranks that lose the code `old`. */
static inline void recount(struct rankmap *map, uint32_t old, uint32_t ranks)
{
    map->counts[status_bits_of_code(old)] -= ranks;
    if (old >= STATUS_CODES)
        interned_values_unref(&map->values, old, ranks);
}

/* Overwrites the indexes from `from` up to `end`, which all hold the same code. */
static inline void overwrite_run(struct rankmap *map, struct block *block, uint32_t from,
                                 uint32_t end, uint32_t code)
{
    uint32_t *codes = block->codes;
    uint32_t old = codes[from];

    if (from > 0)
        block->boundaries += (codes[from - 1] != code) - (codes[from - 1] != old);
    if (end < BLOCK_SIZE)
        block->boundaries += (codes[end] != code) - (codes[end] != old);
    for (uint32_t i = from; i < end; i++)
        codes[i] = code;
    recount(map, old, end - from);
}

static void apply_to_block(struct rankmap *map, struct block *block, uint32_t from, uint32_t end,
                           uint32_t code)
{
    if (!block->codes) {
        recount(map, block->code, BLOCK_SIZE);
        block->code = code;
        return;
    }
    for (uint32_t i = from, next; i < end; i = next) {
        next = skip_codes(block->codes, i, end, block->codes[i]);
        overwrite_run(map, block, i, next, code);
    }
    if (end - from == BLOCK_SIZE)
        compact_block(block);
}

static inline void apply(struct rankmap *map, const struct span *span)
{
    struct block *block = &map->blocks[span->first / BLOCK_SIZE];
    uint32_t from = span->first % BLOCK_SIZE;
    uint32_t left = span->last - span->first + 1;

    map->counts[status_bits_of_code(span->code)] += left;
    if (left == 1) {
        overwrite_run(map, block, from, from + 1, span->code);
        return;
    }
    for (; left > 0; block++, from = 0) {
        uint32_t count = left < BLOCK_SIZE - from ? left : BLOCK_SIZE - from;

        apply_to_block(map, block, from, from + count, span->code);
        left -= count;
    }
}

static int out_of_memory(struct error *error)
{
    return error_set(error, "cannot store the ranks' statuses: out of memory");
}

int rankmap_set(struct rankmap *map, uint32_t first, uint32_t last, const struct rankvalue *value,
                struct error *error)
{
    struct span span = {.first = first, .last = last};

    if (first > last || last >= RANK_LIMIT)
        return error_set(error, "%u-%u is not a range of ranks: they ascend from 0 to %u", first,
                         last, RANK_LIMIT - 1);
    if ((unsigned)value->status >= STATUS_COUNT)
        return error_set(error, "%d is not a status", (int)value->status);
    if (prepare(map, &span, value) < 0)
        return out_of_memory(error);
    apply(map, &span);
    compact(map, &span);
    return 0;
}

/* An upper bound for the number of runs. */
static size_t max_runs(const struct rankmap *map)
{
    size_t runs = 1;

    for (uint32_t i = 0; i < map->block_count; i++)
        runs += map->blocks[i].codes ? map->blocks[i].boundaries + 1U
                                     : map->blocks[i].code != CODE_NONE;
    return runs;
}

int rankmap_overlay(struct rankmap *map, const struct rankmap *top, struct error *error)
{
    if (map == top)
        return 0;

    struct span *spans = calloc(max_runs(top), sizeof *spans);
    struct rankrun run;
    size_t count = 0;
    bool ready = spans != NULL;

    for (uint32_t rank = 0; ready && rankmap_next_run(top, rank, &run); rank = run.last + 1) {
        spans[count] = (struct span){.first = run.first, .last = run.last};
        ready = prepare(map, &spans[count], &run.value) == 0;
        count += ready;
    }
    for (size_t i = 0; i < count; i++) {
        if (ready)
            apply(map, &spans[i]);
        else
            interned_values_unref(&map->values, spans[i].code, spans[i].last - spans[i].first + 1);
    }
    for (size_t i = 0; i < count; i++)
        compact(map, &spans[i]);
    free(spans);
    return ready ? 0 : out_of_memory(error);
}

bool rankmap_get(const struct rankmap *map, uint32_t rank, struct rankvalue *value)
{
    uint32_t code = code_at(map, rank);

    if (code != CODE_NONE)
        *value = interned_values_get(&map->values, code);
    return code != CODE_NONE;
}

uint32_t rankmap_count(const struct rankmap *map, enum status status)
{
    return map->counts[status_bits_of_status(status)];
}

bool rankmap_next_run(const struct rankmap *map, uint32_t from, struct rankrun *run)
{
    struct span span;

    if (!next_span(map, from, &span))
        return false;
    *run = (struct rankrun){span.first, span.last, interned_values_get(&map->values, span.code)};
    return true;
}

uint32_t rankmap_next_rank(const struct rankmap *map, uint32_t from)
{
    uint32_t rank = skip_ranks(map, from, CODE_NONE);

    return code_at(map, rank) == CODE_NONE ? RANK_NONE : rank;
}

bool rankvalue_equal(const struct rankvalue *a, const struct rankvalue *b)
{
    if (a->status != b->status || a->duration != b->duration)
        return false;
    return a->message && b->message ? strcmp(a->message, b->message) == 0
                                    : a->message == b->message;
}

uint32_t rankmap_lowest_failed(const struct rankmap *map)
{
    bool any = rankmap_count(map, STATUS_FAILED) + rankmap_count(map, STATUS_TIMEOUT) > 0;
    struct span span;

    for (uint32_t rank = 0; any && next_span(map, rank, &span); rank = span.last + 1) {
        if (status_is_failure(status_of_code(span.code)))
            return span.first;
    }
    return RANK_NONE;
}

int rankmap_by_status(const struct rankmap *map, struct rankset sets[STATUS_COUNT])
{
    struct span span;

    for (uint32_t rank = 0; next_span(map, rank, &span); rank = span.last + 1) {
        if (rankset_add(&sets[status_of_code(span.code)], span.first, span.last) < 0)
            return -1;
    }
    return 0;
}

/* The ranks that have one code. uthash keeps groups in the order in which they were added. */
struct group {
    uint32_t code;
    struct rankset ranks;
    UT_hash_handle hh;
};

static int add_to_group(struct group **groups, const struct span *span)
{
    struct group *group;

    HASH_FIND(hh, *groups, &span->code, sizeof span->code, group);
    if (!group) {
        group = calloc(1, sizeof *group);
        if (!group)
            return -1;
        group->code = span->code;
        HASH_ADD(hh, *groups, code, sizeof group->code, group);
        if (!group->hh.tbl) {
            free(group);
            return -1;
        }
    }
    return rankset_add(&group->ranks, span->first, span->last);
}

int rankmap_invert(const struct rankmap *map, rankmap_visitor *visit, void *arg)
{
    struct group *groups = NULL;
    struct span span;
    int result = 0;

    for (uint32_t rank = 0; result == 0 && next_span(map, rank, &span); rank = span.last + 1)
        result = add_to_group(&groups, &span);

    struct group *group = groups;

    HASH_CLEAR(hh, groups);
    while (group) {
        struct group *next = group->hh.next;
        struct rankvalue value = interned_values_get(&map->values, group->code);

        if (result == 0)
            visit(&value, &group->ranks, arg);
        rankset_clear(&group->ranks);
        free(group);
        group = next;
    }
    return result;
}

size_t rankmap_footprint(const struct rankmap *map)
{
    size_t bytes = sizeof *map + map->block_count * sizeof *map->blocks + map->values.footprint;

    for (uint32_t i = 0; i < map->block_count; i++)
        bytes += map->blocks[i].codes ? BLOCK_SIZE * sizeof(uint32_t) : 0;
    return bytes;
}
