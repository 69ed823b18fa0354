/* SPDX-License-Identifier: MIT */
/* The exhaustive search. It fills one bin after another, and for each tries every filling to which
 * no further item could be added. It stays small because it
 *   - backtracks as soon as the skipped items exceed the capacity of the later bins;
 *   - remembers which sets of items it has failed to place from which bin on;
 *   - skips any try that differs from an earlier one only by swapping equal bins.
 * Its stack is on the heap, since it runs on slurmctld's threads. */
#include <stdlib.h>
#include <sys/param.h>

#include "common/pool/packing.h"

#define FAILURES_KEPT 32768

/* The sums over one bin and all later bins. */
struct suffix {
    int64_t sum[DIMENSIONS_MAX];
    int64_t largest[DIMENSIONS_MAX];
    uint32_t *slots;
    uint32_t unlike; /* the next bin that differs from this one */
};

struct frame {
    enum {
        OPENED,  /* the bin is being filled */
        SKIPPED, /* the bin stays empty, and so do the equal bins after it */
        PUT      /* `count` items of `kind` went in */
    } action;
    uint32_t bin;
    uint32_t kind;
    uint32_t count;
    uint64_t state; /* a hash of the bin, and of the items left when it was opened */
};

struct search {
    struct packing *packing;
    struct suffix *suffixes;
    uint32_t *slots;
    uint64_t *failures;
    struct frame *frames;
    uint32_t depth;
    uint32_t bins_left; /* that may still be opened */
};

static void sum_suffixes(struct search *search)
{
    struct packing *packing = search->packing;

    for (uint32_t b = 0; b <= packing->bin_count; b++)
        search->suffixes[b].slots = &search->slots[(size_t)b * packing->bounded_kinds];
    for (uint32_t b = packing->bin_count; b-- > 0;) {
        const struct bin *bin = &packing->bins[b];
        struct suffix *suffix = &search->suffixes[b];
        bool same_as_next = b + 1 < packing->bin_count && packing_bins_alike(packing, bin, bin + 1);

        for (int d = 0; d < packing->dimensions; d++) {
            suffix->sum[d] = suffix[1].sum[d] + bin->free[d];
            suffix->largest[d] = MAX(suffix[1].largest[d], bin->free[d]);
        }
        for (uint32_t k = 0; k < packing->bounded_kinds; k++)
            suffix->slots[k] =
                MIN(suffix[1].slots[k] + MIN(bin->slots[k], bin->free[0]), BUNDLES_MAX);
        suffix->unlike = same_as_next ? suffix[1].unlike : b + 1;
    }
    packing->budget.spent += (int64_t)packing->bin_count * (16 + packing->bounded_kinds);
}

/* Whether the bins from `bin` on can hold the unplaced items of the first `kinds` kinds. */
static bool suffix_suffices(const struct search *search, uint32_t bin, uint32_t kinds)
{
    struct packing *packing = search->packing;
    const struct suffix *suffix = &search->suffixes[bin];
    int64_t need[DIMENSIONS_MAX] = {0};

    packing->budget.spent += 2 + kinds;
    for (uint32_t k = 0; k < kinds; k++) {
        const struct kind *kind = &packing->kinds[k];

        if (k < packing->bounded_kinds && kind->left > suffix->slots[k])
            return false;
        for (int d = 0; kind->left > 0 && d < packing->dimensions; d++)
            need[d] += kind->left * kind->need[d];
    }
    for (int d = 0; d < packing->dimensions; d++) {
        if (need[d] > suffix->sum[d] || need[d] > search->bins_left * suffix->largest[d])
            return false;
    }
    return true;
}

static uint64_t hash_add(uint64_t hash, uint64_t value)
{
    hash = (hash + value + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

static uint64_t state_at(const struct search *search, uint32_t bin)
{
    struct packing *packing = search->packing;
    uint64_t hash = hash_add(hash_add(0, bin), MIN(search->bins_left, packing->bin_count - bin));

    for (uint32_t k = 0; k < packing->kind_count; k++)
        hash = hash_add(hash, packing->kinds[k].left);
    packing->budget.spent += 2 + packing->kind_count / 2;
    return hash;
}

static void fill(struct search *search, uint32_t bin, uint32_t first_kind)
{
    struct packing *packing = search->packing;

    for (uint32_t k = first_kind; k < packing->kind_count; k++) {
        struct kind *kind = &packing->kinds[k];
        uint32_t count =
            kind->left ? packing_fit_count(packing, &packing->bins[bin], kind, kind->left) : 0;

        if (count > 0) {
            packing_put(packing, &packing->bins[bin], kind, count);
            search->frames[search->depth++] = (struct frame){PUT, bin, k, count, 0};
        }
    }
    packing->budget.spent += (packing->kind_count - first_kind) / 4;
}

static bool is_full(const struct search *search, uint32_t bin)
{
    struct packing *packing = search->packing;

    packing->budget.spent += packing->kind_count / 4;
    for (uint32_t k = packing->kind_count; k-- > 0;) {
        const struct kind *kind = &packing->kinds[k];

        if (kind->left > 0 && packing_fit_count(packing, &packing->bins[bin], kind, 1) > 0)
            return false;
    }
    return true;
}

/* Opens a bin and gives it its first filling, unless a bound or an earlier failure rules it out. */
static bool open_bin(struct search *search, uint32_t bin)
{
    if (!suffix_suffices(search, bin, search->packing->kind_count))
        return false;

    uint64_t state = state_at(search, bin);

    if (search->failures[state % FAILURES_KEPT] == state)
        return false;
    search->frames[search->depth++] = (struct frame){.action = OPENED, .bin = bin, .state = state};
    search->bins_left--;
    fill(search, bin, 0);
    return true;
}

/* Takes one item of the last kind back out, and fills up with the kinds after it. */
static bool refill(struct search *search, struct frame *top)
{
    struct packing *packing = search->packing;
    struct frame put = *top;
    struct bin *bin = &packing->bins[put.bin];

    /* By symmetry, if all remaining bins are equal, the heaviest item stays in this one. */
    bool must_stay = bin->load == 1 && search->suffixes[put.bin].unlike == packing->bin_count;

    packing_remove(packing, bin, &packing->kinds[put.kind], 1);
    top->count--;
    if (must_stay || !suffix_suffices(search, put.bin + 1, put.kind + 1)) {
        packing_remove(packing, bin, &packing->kinds[put.kind], top->count);
        search->depth--;
        return false;
    }
    search->depth -= top->count == 0;
    fill(search, put.bin, put.kind + 1);
    return true;
}

/* Leaving a bin empty helps only if the number of bins is limited, or if nothing fits in it. */
static bool skip(struct search *search, struct frame *top)
{
    search->bins_left++;
    top->action = SKIPPED;
    if (search->bins_left >= search->packing->bin_count - top->bin && !is_full(search, top->bin))
        return false;
    return open_bin(search, search->suffixes[top->bin].unlike);
}

/* Undoes or changes the last choice. Returns whether the top bin has a new filling. */
static bool backtrack(struct search *search)
{
    struct frame *top = &search->frames[search->depth - 1];

    if (top->action == PUT)
        return refill(search, top);
    if (top->action == OPENED)
        return skip(search, top);
    search->failures[top->state % FAILURES_KEPT] = top->state;
    search->depth--;
    return false;
}

static enum fit run(struct search *search)
{
    struct packing *packing = search->packing;
    bool filled = open_bin(search, 0);

    while (packing->left > 0 && search->depth > 0 && !budget_is_spent(&packing->budget)) {
        const struct frame *top = &search->frames[search->depth - 1];

        if (filled)
            filled =
                top->action == PUT && is_full(search, top->bin) && open_bin(search, top->bin + 1);
        else
            filled = backtrack(search);
    }
    if (packing->left == 0)
        return FIT_YES;
    return budget_is_spent(&packing->budget) ? FIT_UNKNOWN : FIT_NO;
}

enum fit packing_search(struct packing *packing, uint32_t bins, uint32_t max_load)
{
    size_t suffixes = (size_t)packing->bin_count + 1;
    struct search search = {
        .packing = packing,
        .suffixes = calloc(suffixes, sizeof(*search.suffixes)),
        .slots = calloc(suffixes, packing->bounded_kinds * sizeof(*search.slots)),
        .failures = calloc(FAILURES_KEPT, sizeof(*search.failures)),
        .frames = calloc(suffixes + packing->item_count, sizeof(*search.frames)),
        .bins_left = bins,
    };
    enum fit fit = FIT_UNKNOWN;

    packing_reset(packing, max_load);
    if (search.suffixes && search.slots && search.failures && search.frames) {
        sum_suffixes(&search);
        fit = run(&search);
    }
    free(search.suffixes);
    free(search.slots);
    free(search.failures);
    free(search.frames);
    return fit;
}
