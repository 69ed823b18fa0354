/* SPDX-License-Identifier: MIT */
/* The greedy solvers, which place nearly every request. Both take the hardest kinds first. */
#include <stdlib.h>
#include <sys/param.h>

#include "common/pool/packing.h"

#define ROW 32

/* No bin in a row of ROW bins has more free than this. With many kinds it saves most tests. */
struct row_max {
    bool known;
    int64_t free[DIMENSIONS_MAX];
};

static void fill_row(struct packing *packing, struct kind *kind, struct bin *bin,
                     const struct bin *end, struct row_max *row_max)
{
    struct row_max found = {.known = true};

    packing->budget.spent++;
    if (row_max->known && !packing_covers(packing, row_max->free, kind))
        return;
    for (; bin < end; bin++) {
        uint32_t count = packing_fit_count(packing, bin, kind, kind->left);

        if (count > 0)
            packing_put(packing, bin, kind, count);
        if (kind->left == 0)
            return;
        for (int d = 0; d < packing->dimensions; d++)
            found.free[d] = MAX(found.free[d], bin->free[d]);
    }
    *row_max = found;
}

bool packing_first_fit(struct packing *packing, uint32_t bins, uint32_t max_load)
{
    struct row_max *row_maxes = calloc(bins / ROW + 1, sizeof(*row_maxes));

    packing_reset(packing, max_load);
    for (uint32_t k = 0; row_maxes && k < packing->kind_count; k++) {
        struct kind *kind = &packing->kinds[k];

        for (uint32_t b = 0; b < bins && kind->left > 0; b += ROW)
            fill_row(packing, kind, &packing->bins[b], &packing->bins[MIN(b + ROW, bins)],
                     &row_maxes[b / ROW]);
        if (kind->left > 0 || budget_is_spent(&packing->budget))
            break;
    }
    free(row_maxes);
    return packing->left == 0;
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

static double fullness(const struct packing *packing, const struct bin *bin)
{
    double most = 0;

    for (int d = 1; d < packing->dimensions; d++) {
        if (bin->capacity[d] > 0)
            most = MAX(most, 1 - (double)bin->free[d] / (double)bin->capacity[d]);
    }
    return most;
}

static void place_kind(struct packing *packing, struct heap *heap, struct kind *kind,
                       enum load_measure by)
{
    while (kind->left > 0 && heap->count > 0 && !budget_is_spent(&packing->budget)) {
        struct entry top = heap->entries[0];
        struct bin *bin = &packing->bins[top.bin];

        if (packing_fit_count(packing, bin, kind, 1) == 0) {
            set_top_aside(heap);
            continue;
        }
        packing_put(packing, bin, kind, 1);
        top.key = by == LOAD_BY_COUNT ? bin->load : fullness(packing, bin);
        replace_top(heap, top);
    }
}

bool packing_least_loaded(struct packing *packing, uint32_t bins, uint32_t max_load,
                          enum load_measure by)
{
    struct heap heap = {calloc(bins, sizeof(*heap.entries)), bins, &packing->budget};

    packing_reset(packing, max_load);
    if (!heap.entries)
        return false;
    for (uint32_t b = 0; b < bins; b++)
        heap.entries[b].bin = b;
    for (uint32_t k = 0; k < packing->kind_count; k++) {
        place_kind(packing, &heap, &packing->kinds[k], by);
        /* Retry the bins that had no room only when the others are full, and periodically. */
        if (packing->kinds[k].left > 0 || k % (1 + packing->kind_count / BOUNDED_KINDS_MAX) == 0) {
            while (heap.count < bins)
                take_one_back(&heap);
            place_kind(packing, &heap, &packing->kinds[k], by);
        }
        if (packing->kinds[k].left > 0)
            break;
    }
    free(heap.entries);
    return packing->left == 0;
}
