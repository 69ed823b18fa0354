/* SPDX-License-Identifier: MIT */
/* The complete search. It fills one bin after another, and for each tries every filling to which no
 * further item could be added. It stays small because it
 *   - backs up as soon as the items that were passed over exceed what the later bins have;
 *   - remembers which sets of items it has failed to place from which bin on;
 *   - never tries what differs from an earlier try only by swapping bins that are alike.
 * Its stack is on the heap, since it runs on slurmctld's threads. */
#include <stdlib.h>
#include <sys/param.h>

#include "common/pool/problem.h"

#define FAILURES_KEPT 32768

/* What a bin and all after it have. */
struct tail {
    int64_t sum[DIMENSIONS_MAX];
    int64_t largest[DIMENSIONS_MAX];
    uint32_t *slots;
    uint32_t unlike; /* the next bin that differs from this one */
};

struct frame {
    enum {
        OPENED,  /* the bin is being filled */
        SKIPPED, /* the bin stays empty, like all that are like it */
        PUT      /* `count` items of `kind` went in */
    } act;
    uint32_t bin;
    uint32_t kind;
    uint32_t count;
    uint64_t state; /* a hash of the bin, and of all that was left on coming to it */
};

struct search {
    struct problem *problem;
    struct tail *tails;
    uint32_t *slots;
    uint64_t *failures;
    struct frame *frames;
    uint32_t depth;
    uint32_t bins_left; /* that may still be opened */
};

static void sum_tails(struct search *search)
{
    struct problem *problem = search->problem;

    for (uint32_t b = 0; b <= problem->bin_count; b++)
        search->tails[b].slots = &search->slots[(size_t)b * problem->studied];
    for (uint32_t b = problem->bin_count; b-- > 0;) {
        const struct bin *bin = &problem->bins[b];
        struct tail *tail = &search->tails[b];
        bool has_twin = b + 1 < problem->bin_count && problem_bins_alike(problem, bin, bin + 1);

        for (int d = 0; d < problem->dimensions; d++) {
            tail->sum[d] = tail[1].sum[d] + bin->free[d];
            tail->largest[d] = MAX(tail[1].largest[d], bin->free[d]);
        }
        for (uint32_t k = 0; k < problem->studied; k++)
            tail->slots[k] = MIN(tail[1].slots[k] + MIN(bin->slots[k], bin->free[0]), BUNDLES_MAX);
        tail->unlike = has_twin ? tail[1].unlike : b + 1;
    }
    problem->budget.spent += (int64_t)problem->bin_count * (16 + problem->studied);
}

/* Whether what is left of the first `kinds` kinds is no more than the bins from `bin` on have. */
static bool tail_suffices(const struct search *search, uint32_t bin, uint32_t kinds)
{
    struct problem *problem = search->problem;
    const struct tail *tail = &search->tails[bin];
    int64_t need[DIMENSIONS_MAX] = {0};

    problem->budget.spent += 2 + kinds;
    for (uint32_t k = 0; k < kinds; k++) {
        const struct kind *kind = &problem->kinds[k];

        if (k < problem->studied && kind->left > tail->slots[k])
            return false;
        for (int d = 0; kind->left > 0 && d < problem->dimensions; d++)
            need[d] += kind->left * kind->need[d];
    }
    for (int d = 0; d < problem->dimensions; d++) {
        if (need[d] > tail->sum[d] || need[d] > search->bins_left * tail->largest[d])
            return false;
    }
    return true;
}

static uint64_t stir(uint64_t hash, uint64_t value)
{
    hash = (hash + value + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

static uint64_t state_at(const struct search *search, uint32_t bin)
{
    struct problem *problem = search->problem;
    uint64_t hash = stir(stir(0, bin), MIN(search->bins_left, problem->bin_count - bin));

    for (uint32_t k = 0; k < problem->kind_count; k++)
        hash = stir(hash, problem->kinds[k].left);
    problem->budget.spent += 2 + problem->kind_count / 2;
    return hash;
}

static void fill(struct search *search, uint32_t bin, uint32_t first_kind)
{
    struct problem *problem = search->problem;

    for (uint32_t k = first_kind; k < problem->kind_count; k++) {
        struct kind *kind = &problem->kinds[k];
        uint32_t count =
            kind->left ? problem_room(problem, &problem->bins[bin], kind, kind->left) : 0;

        if (count > 0) {
            problem_put(problem, &problem->bins[bin], kind, count);
            search->frames[search->depth++] = (struct frame){PUT, bin, k, count, 0};
        }
    }
    problem->budget.spent += (problem->kind_count - first_kind) / 4;
}

static bool is_full(const struct search *search, uint32_t bin)
{
    struct problem *problem = search->problem;

    problem->budget.spent += problem->kind_count / 4;
    for (uint32_t k = problem->kind_count; k-- > 0;) {
        const struct kind *kind = &problem->kinds[k];

        if (kind->left > 0 && problem_room(problem, &problem->bins[bin], kind, 1) > 0)
            return false;
    }
    return true;
}

/* Opens a bin and gives it its first filling, unless that cannot lead anywhere. */
static bool open_bin(struct search *search, uint32_t bin)
{
    if (!tail_suffices(search, bin, search->problem->kind_count))
        return false;

    uint64_t state = state_at(search, bin);

    if (search->failures[state % FAILURES_KEPT] == state)
        return false;
    search->frames[search->depth++] = (struct frame){.act = OPENED, .bin = bin, .state = state};
    search->bins_left--;
    fill(search, bin, 0);
    return true;
}

/* Takes one item of the last kind back out, and fills up with the kinds after it. */
static bool refill(struct search *search, struct frame *top)
{
    struct problem *problem = search->problem;
    struct frame put = *top;
    struct bin *bin = &problem->bins[put.bin];

    /* Where all bins from here on are alike, the heaviest item may as well be in this one. */
    bool must_stay = bin->load == 1 && search->tails[put.bin].unlike == problem->bin_count;

    problem_take(problem, bin, &problem->kinds[put.kind], 1);
    top->count--;
    if (must_stay || !tail_suffices(search, put.bin + 1, put.kind + 1)) {
        problem_take(problem, bin, &problem->kinds[put.kind], top->count);
        search->depth--;
        return false;
    }
    search->depth -= top->count == 0;
    fill(search, put.bin, put.kind + 1);
    return true;
}

/* An empty bin can only help where it leaves one more to be opened, or nothing fits in it. */
static bool skip(struct search *search, struct frame *top)
{
    search->bins_left++;
    top->act = SKIPPED;
    if (search->bins_left >= search->problem->bin_count - top->bin && !is_full(search, top->bin))
        return false;
    return open_bin(search, search->tails[top->bin].unlike);
}

/* Undoes or changes the last choice. Returns whether the top bin has a new filling. */
static bool back_up(struct search *search)
{
    struct frame *top = &search->frames[search->depth - 1];

    if (top->act == PUT)
        return refill(search, top);
    if (top->act == OPENED)
        return skip(search, top);
    search->failures[top->state % FAILURES_KEPT] = top->state;
    search->depth--;
    return false;
}

static enum fit run(struct search *search)
{
    struct problem *problem = search->problem;
    bool filled = open_bin(search, 0);

    while (problem->left > 0 && search->depth > 0 && !budget_is_gone(&problem->budget)) {
        const struct frame *top = &search->frames[search->depth - 1];

        if (filled)
            filled = top->act == PUT && is_full(search, top->bin) && open_bin(search, top->bin + 1);
        else
            filled = back_up(search);
    }
    if (problem->left == 0)
        return FIT_YES;
    return budget_is_gone(&problem->budget) ? FIT_UNKNOWN : FIT_NO;
}

enum fit search_all(struct problem *problem, uint32_t bins)
{
    size_t tails = (size_t)problem->bin_count + 1;
    struct search search = {
        .problem = problem,
        .tails = calloc(tails, sizeof(*search.tails)),
        .slots = calloc(tails, problem->studied * sizeof(*search.slots)),
        .failures = calloc(FAILURES_KEPT, sizeof(*search.failures)),
        .frames = calloc(tails + problem->item_count, sizeof(*search.frames)),
        .bins_left = bins,
    };
    enum fit fit = FIT_UNKNOWN;

    if (search.tails && search.slots && search.failures && search.frames) {
        sum_tails(&search);
        fit = run(&search);
    }
    free(search.tails);
    free(search.slots);
    free(search.failures);
    free(search.frames);
    return fit;
}
