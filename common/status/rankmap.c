/* SPDX-License-Identifier: MIT */

/* Ranks lie in blocks of equal size. A block is uniform, with one code for all its ranks, or dense,
 * with a code for each; it is dense only while its codes differ.
 *
 * A change is a list of strokes, made in three steps so that a failure changes nothing: `prepare`
 * gets all the memory, `paint` cannot fail, and `settle` frees the blocks that came out uniform. */
#include "common/status/rankmap.h"

#include <stdlib.h>
#include <string.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "common/status/palette.h"

#define BLOCK_SIZE 2048U

struct block {
    uint32_t *codes;  /* NULL if it is uniform */
    uint32_t code;    /* if it is uniform */
    uint16_t seams;   /* how many neighbours differ */
    uint16_t present; /* how many ranks have a value */
};

struct rankmap {
    struct block *blocks;
    uint32_t block_count;
    uint32_t counts[SHADE_COUNT]; /* ranks of each shade; that of CODE_NONE has no meaning */
    struct palette palette;
};

struct stroke {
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
    palette_clear(&map->palette);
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

    /* Codes are all alike if they equal themselves moved by one, which memcmp finds fastest. */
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

static bool next_stroke(const struct rankmap *map, uint32_t from, struct stroke *stroke)
{
    stroke->first = skip_ranks(map, from, CODE_NONE);
    stroke->code = code_at(map, stroke->first);
    if (stroke->code == CODE_NONE)
        return false;
    stroke->last = skip_ranks(map, stroke->first, stroke->code) - 1;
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

/* Lets the code change between `rank` and the one before it. */
static inline int open_seam(struct rankmap *map, uint32_t rank)
{
    if (rank % BLOCK_SIZE == 0 || map->blocks[rank / BLOCK_SIZE].codes)
        return 0;
    return make_dense(&map->blocks[rank / BLOCK_SIZE]);
}

static inline void settle_block(struct block *block)
{
    if (block->codes && block->seams == 0) {
        block->code = block->codes[0];
        free(block->codes);
        block->codes = NULL;
    }
}

static inline void settle(struct rankmap *map, const struct stroke *stroke)
{
    settle_block(&map->blocks[stroke->first / BLOCK_SIZE]);
    settle_block(&map->blocks[stroke->last / BLOCK_SIZE]);
}

/* Gets what painting `stroke` will need, and fills in its code. */
static inline int prepare(struct rankmap *map, struct stroke *stroke, const struct rankvalue *value)
{
    if (stroke->last / BLOCK_SIZE >= map->block_count && grow(map, stroke->last) < 0)
        return -1;
    if (open_seam(map, stroke->first) == 0 && open_seam(map, stroke->last + 1) == 0) {
        stroke->code = palette_hold(&map->palette, value, stroke->last - stroke->first + 1);
        if (stroke->code != CODE_NONE)
            return 0;
    }
    settle(map, stroke);
    return -1;
}

/* Accounts for `ranks` ranks of `block` that go from the code `old` to another. */
static inline void recount(struct rankmap *map, struct block *block, uint32_t old, uint32_t ranks)
{
    map->counts[shade_of_code(old)] -= ranks;
    if (old == CODE_NONE)
        block->present += ranks;
    else if (old >= SHADE_COUNT)
        palette_release(&map->palette, old, ranks);
}

/* Paints the indexes from `from` up to `end`, which all have one code. */
static inline void paint_alike(struct rankmap *map, struct block *block, uint32_t from,
                               uint32_t end, uint32_t code)
{
    uint32_t *codes = block->codes;
    uint32_t old = codes[from];

    if (from > 0)
        block->seams += (codes[from - 1] != code) - (codes[from - 1] != old);
    if (end < BLOCK_SIZE)
        block->seams += (codes[end] != code) - (codes[end] != old);
    for (uint32_t i = from; i < end; i++)
        codes[i] = code;
    recount(map, block, old, end - from);
}

static void paint_block(struct rankmap *map, struct block *block, uint32_t from, uint32_t end,
                        uint32_t code)
{
    if (!block->codes) {
        recount(map, block, block->code, BLOCK_SIZE);
        block->code = code;
        return;
    }
    for (uint32_t i = from, next; i < end; i = next) {
        next = skip_codes(block->codes, i, end, block->codes[i]);
        paint_alike(map, block, i, next, code);
    }
    if (end - from == BLOCK_SIZE)
        settle_block(block);
}

static inline void paint(struct rankmap *map, const struct stroke *stroke)
{
    struct block *block = &map->blocks[stroke->first / BLOCK_SIZE];
    uint32_t from = stroke->first % BLOCK_SIZE;
    uint32_t left = stroke->last - stroke->first + 1;

    map->counts[shade_of_code(stroke->code)] += left;
    if (left == 1) {
        paint_alike(map, block, from, from + 1, stroke->code);
        return;
    }
    for (; left > 0; block++, from = 0) {
        uint32_t count = left < BLOCK_SIZE - from ? left : BLOCK_SIZE - from;

        paint_block(map, block, from, from + count, stroke->code);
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
    struct stroke stroke = {.first = first, .last = last};

    if (first > last || last >= RANK_LIMIT)
        return error_set(error, "%u-%u is not a range of ranks: they ascend from 0 to %u", first,
                         last, RANK_LIMIT - 1);
    if ((unsigned)value->status >= STATUS_COUNT)
        return error_set(error, "%d is not a status", (int)value->status);
    if (prepare(map, &stroke, value) < 0)
        return out_of_memory(error);
    paint(map, &stroke);
    settle(map, &stroke);
    return 0;
}

/* The number of runs, or somewhat more. */
static size_t most_runs(const struct rankmap *map)
{
    size_t runs = 1;

    for (uint32_t i = 0; i < map->block_count; i++)
        runs += map->blocks[i].present > 0 ? map->blocks[i].seams + 1U : 0;
    return runs;
}

int rankmap_overlay(struct rankmap *map, const struct rankmap *top, struct error *error)
{
    if (map == top)
        return 0;

    struct stroke *strokes = calloc(most_runs(top), sizeof *strokes);
    struct rankrun run;
    size_t count = 0;
    bool ready = strokes != NULL;

    for (uint32_t rank = 0; ready && rankmap_next_run(top, rank, &run); rank = run.last + 1) {
        strokes[count] = (struct stroke){.first = run.first, .last = run.last};
        ready = prepare(map, &strokes[count], &run.value) == 0;
        count += ready;
    }
    for (size_t i = 0; i < count; i++) {
        if (ready)
            paint(map, &strokes[i]);
        else
            palette_release(&map->palette, strokes[i].code, strokes[i].last - strokes[i].first + 1);
    }
    for (size_t i = 0; i < count; i++)
        settle(map, &strokes[i]);
    free(strokes);
    return ready ? 0 : out_of_memory(error);
}

bool rankmap_get(const struct rankmap *map, uint32_t rank, struct rankvalue *value)
{
    uint32_t code = code_at(map, rank);

    if (code != CODE_NONE)
        *value = palette_value(&map->palette, code);
    return code != CODE_NONE;
}

uint32_t rankmap_count_below(const struct rankmap *map, uint32_t rank)
{
    uint32_t count = 0;

    for (uint32_t i = 0; i < rank / BLOCK_SIZE && i < map->block_count; i++)
        count += map->blocks[i].present;
    for (uint32_t below = rank - rank % BLOCK_SIZE; below < rank; below++)
        count += code_at(map, below) != CODE_NONE;
    return count;
}

uint32_t rankmap_count(const struct rankmap *map, enum status status)
{
    return map->counts[shade_of_status(status)];
}

bool rankmap_next_run(const struct rankmap *map, uint32_t from, struct rankrun *run)
{
    struct stroke stroke;

    if (!next_stroke(map, from, &stroke))
        return false;
    *run = (struct rankrun){stroke.first, stroke.last, palette_value(&map->palette, stroke.code)};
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

bool rankmap_equal(const struct rankmap *a, const struct rankmap *b)
{
    struct rankrun left;
    struct rankrun right;
    uint32_t rank = 0;

    for (; rankmap_next_run(a, rank, &left); rank = left.last + 1) {
        if (!rankmap_next_run(b, rank, &right) || left.first != right.first ||
            left.last != right.last || !rankvalue_equal(&left.value, &right.value))
            return false;
    }
    return rankmap_next_rank(b, rank) == RANK_NONE;
}

static uint32_t lowest(const struct rankmap *map, bool (*wanted)(enum status))
{
    bool shades[SHADE_COUNT] = {false};
    bool any = false;
    struct stroke stroke;

    for (enum status status = 0; status < STATUS_COUNT; status++) {
        if (wanted(status) && rankmap_count(map, status) > 0)
            any = shades[shade_of_status(status)] = true;
    }
    for (uint32_t rank = 0; any && next_stroke(map, rank, &stroke); rank = stroke.last + 1) {
        if (shades[shade_of_code(stroke.code)])
            return stroke.first;
    }
    return RANK_NONE;
}

uint32_t rankmap_lowest_failed(const struct rankmap *map)
{
    return lowest(map, status_is_failure);
}

uint32_t rankmap_lowest_terminating(const struct rankmap *map)
{
    return lowest(map, status_is_terminating);
}

int rankmap_by_status(const struct rankmap *map, struct rankset sets[STATUS_COUNT])
{
    struct stroke stroke;

    for (uint32_t rank = 0; next_stroke(map, rank, &stroke); rank = stroke.last + 1) {
        if (rankset_add(&sets[status_of_code(stroke.code)], stroke.first, stroke.last) < 0)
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

static int add_to_group(struct group **groups, const struct stroke *stroke)
{
    struct group *group;

    HASH_FIND(hh, *groups, &stroke->code, sizeof stroke->code, group);
    if (!group) {
        group = calloc(1, sizeof *group);
        if (!group)
            return -1;
        group->code = stroke->code;
        HASH_ADD(hh, *groups, code, sizeof group->code, group);
        if (!group->hh.tbl) {
            free(group);
            return -1;
        }
    }
    return rankset_add(&group->ranks, stroke->first, stroke->last);
}

int rankmap_invert(const struct rankmap *map, rankmap_visitor *visit, void *arg)
{
    struct group *groups = NULL;
    struct stroke stroke;
    int result = 0;

    for (uint32_t rank = 0; result == 0 && next_stroke(map, rank, &stroke); rank = stroke.last + 1)
        result = add_to_group(&groups, &stroke);

    struct group *group = groups;

    HASH_CLEAR(hh, groups);
    while (group) {
        struct group *next = group->hh.next;
        struct rankvalue value = palette_value(&map->palette, group->code);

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
    size_t bytes = sizeof *map + map->block_count * sizeof *map->blocks + map->palette.footprint;

    for (uint32_t i = 0; i < map->block_count; i++)
        bytes += map->blocks[i].codes ? BLOCK_SIZE * sizeof(uint32_t) : 0;
    return bytes;
}
