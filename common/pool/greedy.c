/* SPDX-License-Identifier: MIT */
/* The quick ways to place, which settle nearly every request. Both take heavy kinds first. */
#include <stdlib.h>
#include <sys/param.h>

#include "common/pool/problem.h"

#define ROW 32

/* No bin in a row of them has more free than this. With thousands of kinds it saves most tests. */
struct ceiling {
    bool known;
    int64_t free[DIMENSIONS_MAX];
};

static bool covers(const struct problem *problem, const int64_t *free, const int64_t *need)
{
    for (int d = 0; d < problem->dimensions; d++) {
        if (free[d] < need[d])
            return false;
    }
    return true;
}

static void fill_row(struct problem *problem, struct kind *kind, struct bin *bin,
                     const struct bin *end, struct ceiling *ceiling)
{
    struct ceiling found = {.known = true};

    problem->budget.spent++;
    if (ceiling->known && !covers(problem, ceiling->free, kind->need))
        return;
    for (; bin < end; bin++) {
        uint32_t count = problem_room(problem, bin, kind, kind->left);

        if (count > 0)
            problem_put(problem, bin, kind, count);
        if (kind->left == 0)
            return;
        for (int d = 0; d < problem->dimensions; d++)
            found.free[d] = MAX(found.free[d], bin->free[d]);
    }
    *ceiling = found;
}

bool greedy_fill(struct problem *problem, uint32_t bins)
{
    struct ceiling *ceilings = calloc(bins / ROW + 1, sizeof(*ceilings));

    for (uint32_t k = 0; ceilings && k < problem->kind_count; k++) {
        struct kind *kind = &problem->kinds[k];

        for (uint32_t b = 0; b < bins && kind->left > 0; b += ROW)
            fill_row(problem, kind, &problem->bins[b], &problem->bins[MIN(b + ROW, bins)],
                     &ceilings[b / ROW]);
        if (kind->left > 0 || budget_is_gone(&problem->budget))
            break;
    }
    free(ceilings);
    return problem->left == 0;
}

struct entry {
    double key;
    uint32_t bin;
};

/* The first `count` entries are a heap. Those after it had no room for a recent kind. */
struct heap {
    struct entry *entries;
    uint32_t count;
    struct budget *budget;
};

static bool before(struct entry a, struct entry b)
{
    return a.key < b.key || (a.key == b.key && a.bin < b.bin);
}

static void replace_top(struct heap *heap, struct entry entry)
{
    uint32_t at = 0;

    for (uint32_t child = 1; child < heap->count; at = child, child = 2 * at + 1) {
        if (child + 1 < heap->count && before(heap->entries[child + 1], heap->entries[child]))
            child++;
        if (!before(heap->entries[child], entry))
            break;
        heap->entries[at] = heap->entries[child];
        heap->budget->spent++;
    }
    heap->entries[at] = entry;
}

static void set_top_aside(struct heap *heap)
{
    struct entry top = heap->entries[0];

    heap->count--;
    replace_top(heap, heap->entries[heap->count]);
    heap->entries[heap->count] = top;
}

static void take_one_back(struct heap *heap)
{
    uint32_t at = heap->count++;
    struct entry entry = heap->entries[at];

    for (; at > 0 && before(entry, heap->entries[(at - 1) / 2]); at = (at - 1) / 2) {
        heap->entries[at] = heap->entries[(at - 1) / 2];
        heap->budget->spent++;
    }
    heap->entries[at] = entry;
}

static double fullness(const struct problem *problem, const struct bin *bin)
{
    double most = 0;

    for (int d = 1; d < problem->dimensions; d++) {
        if (bin->capacity[d] > 0)
            most = MAX(most, 1 - (double)bin->free[d] / (double)bin->capacity[d]);
    }
    return most;
}

static void deal_kind(struct problem *problem, struct heap *heap, struct kind *kind, enum deal by)
{
    while (kind->left > 0 && heap->count > 0 && !budget_is_gone(&problem->budget)) {
        struct entry top = heap->entries[0];
        struct bin *bin = &problem->bins[top.bin];

        if (problem_room(problem, bin, kind, 1) == 0) {
            set_top_aside(heap);
            continue;
        }
        problem_put(problem, bin, kind, 1);
        top.key = by == DEAL_BY_COUNT ? bin->load : fullness(problem, bin);
        replace_top(heap, top);
    }
}

bool greedy_deal(struct problem *problem, uint32_t bins, enum deal by)
{
    struct heap heap = {calloc(bins, sizeof(*heap.entries)), bins, &problem->budget};

    if (!heap.entries)
        return false;
    for (uint32_t b = 0; b < bins; b++)
        heap.entries[b].bin = b;
    for (uint32_t k = 0; k < problem->kind_count; k++) {
        deal_kind(problem, &heap, &problem->kinds[k], by);
        /* The bins that had no room are tried again only when the others run out, or now and then.
         */
        if (problem->kinds[k].left > 0 || k % (1 + problem->kind_count / KINDS_STUDIED) == 0) {
            while (heap.count < bins)
                take_one_back(&heap);
            deal_kind(problem, &heap, &problem->kinds[k], by);
        }
        if (problem->kinds[k].left > 0)
            break;
    }
    free(heap.entries);
    return problem->left == 0;
}
