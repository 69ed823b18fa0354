/* SPDX-License-Identifier: MIT */
/* The cheapest methods come first: counting may refuse the request, a greedy solver may place it,
 * and only then does the exhaustive search run. The same solvers then improve the placement, with a
 * tighter limit each time, until it meets a bound or the budget is spent. */
#include "common/pool/placement.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/pool/packing.h"

#define IMPROVEMENT_SHARE 16
#define SHORT_SEARCH_SHARE 32

/* The best placement so far. */
struct solution {
    uint32_t *item_bins;
    uint32_t used;
    uint32_t max_load;
    bool best;
};

static void save_solution(struct solution *solution, struct packing *packing)
{
    memcpy(solution->item_bins, packing->item_bins,
           packing->item_count * sizeof(*solution->item_bins));
    solution->used = packing->used;
    solution->max_load = packing_max_load(packing);
    packing->budget.spent += packing->item_count / 8 + packing->bin_count;
}

/* Limits the budget to 1/`parts` of what is left. Returns the old limit, to restore. */
static int64_t limit_to_fraction(struct budget *budget, int64_t parts)
{
    int64_t limit = budget->limit;

    budget->limit = MIN(limit, budget->spent + (limit - budget->spent) / parts);
    return limit;
}

/* A short search decides small cases. Value correction proves nothing, but places more big ones. */
static enum fit search(struct packing *packing, uint32_t bins, uint32_t max_load)
{
    int64_t limit = limit_to_fraction(&packing->budget, SHORT_SEARCH_SHARE);
    enum fit fit = packing_search(packing, bins, max_load);

    packing->budget.limit = limit;
    if (fit != FIT_UNKNOWN)
        return fit;
    limit_to_fraction(&packing->budget, 2);

    bool filled = packing_value_correction(packing, bins, max_load);

    packing->budget.limit = limit;
    return filled ? FIT_YES : packing_search(packing, bins, max_load);
}

/* Finds any placement in at most `bins` bins, with at most `max_load` items in each. */
static enum fit place(struct packing *packing, uint32_t bins, uint32_t max_load)
{
    if (packing_first_fit(packing, bins, max_load) ||
        packing_least_loaded(packing, bins, max_load, LOAD_BY_FULLNESS))
        return FIT_YES;
    return search(packing, bins, max_load);
}

static enum fit place_first(struct packing *packing)
{
    enum strategy strategy = packing->request->strategy;
    uint32_t bins = packing->bin_count;

    if (strategy == STRATEGY_STRICT_SPREAD) {
        if (packing_first_fit(packing, bins, 1))
            return FIT_YES;

        bool finished = packing_balance(packing, 1);

        return packing->left == 0 ? FIT_YES : finished ? FIT_NO : FIT_UNKNOWN;
    }
    if (strategy == STRATEGY_SPREAD) {
        /* This can be slow if few bins have room, so leave budget for the other solvers. */
        int64_t limit = limit_to_fraction(&packing->budget, 2);
        bool placed = packing_least_loaded(packing, bins, BUNDLES_MAX, LOAD_BY_COUNT);

        packing->budget.limit = limit;
        if (placed)
            return FIT_YES;
    }
    return place(packing, strategy == STRATEGY_STRICT_PACK ? 1 : bins, BUNDLES_MAX);
}

static void limit_improvement(struct budget *budget)
{
    budget->limit = MIN(budget->limit, budget->spent + budget->limit / IMPROVEMENT_SHARE);
}

static void improve_packing(struct packing *packing, struct solution *solution)
{
    uint32_t fewest = packing_min_bins(packing);
    enum fit fit = FIT_YES;

    limit_improvement(&packing->budget);
    for (uint32_t low = fewest; low < solution->used && !budget_is_spent(&packing->budget);) {
        uint32_t bins = low + (solution->used - low) / 2;

        if (packing_least_loaded(packing, bins, BUNDLES_MAX, LOAD_BY_FULLNESS))
            save_solution(solution, packing);
        else
            low = bins + 1;
    }
    while (solution->used > fewest && fit == FIT_YES) {
        fit = search(packing, solution->used - 1, BUNDLES_MAX);
        if (fit == FIT_YES)
            save_solution(solution, packing);
    }
    solution->best = fit != FIT_UNKNOWN;
}

static bool bins_hold_all(const struct packing *packing, uint32_t max_load)
{
    int64_t room = 0;

    for (uint32_t b = 0; b < packing->bin_count; b++)
        room += MIN(packing->bins[b].capacity[0], max_load);
    return room >= packing->item_count;
}

static void improve_spreading(struct packing *packing, struct solution *solution)
{
    enum fit fit = packing_balance(packing, 1) ? FIT_YES : FIT_UNKNOWN;

    limit_improvement(&packing->budget);
    packing_balance(packing, BUNDLES_MAX);
    save_solution(solution, packing);
    while (fit == FIT_YES && bins_hold_all(packing, solution->max_load - 1)) {
        fit = place(packing, packing->bin_count, solution->max_load - 1);
        if (fit == FIT_YES && !packing_balance(packing, BUNDLES_MAX))
            fit = FIT_UNKNOWN;
        if (fit == FIT_YES)
            save_solution(solution, packing);
    }
    solution->best = fit != FIT_UNKNOWN;
}

static int by_number(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

static bool are_alike(const struct packing *packing, const struct offer *a, const struct offer *b)
{
    for (int d = 1; d < packing->dimensions; d++) {
        if (packing_offered(packing, a, d) != packing_offered(packing, b, d))
            return false;
    }
    return !packing->wants_gpus || offer_same_gpus(a, b);
}

/* Programs expect rank 0 on the step's first node. So swap the bundles of that node with those of
 * bundle 0's node, if the two nodes have the same offer. */
static void put_head_first(const struct packing *packing, uint32_t *nodes)
{
    const struct bundle_list *request = packing->request;
    const uint32_t *of_head = &nodes[packing->first_items[request->empty_head]];
    uint32_t head = NO_INDEX;
    uint32_t first = NO_INDEX;

    for (uint32_t i = 0; i < request->groups[request->empty_head].count; i++)
        head = MIN(head, of_head[i]);
    for (uint32_t i = 0; i < packing->item_count; i++)
        first = MIN(first, nodes[i]);
    if (!are_alike(packing, &packing->offers->nodes[head], &packing->offers->nodes[first]))
        return;
    for (uint32_t i = 0; i < packing->item_count; i++) {
        if (nodes[i] == head || nodes[i] == first)
            nodes[i] = nodes[i] == head ? first : head;
    }
}

/* Gives each bundle its node. Equal bundles get theirs in the order of the offers, so that ranks
 * which are neighbours share a node. */
static void assign_nodes(const struct packing *packing, uint32_t *item_bins,
                         struct location *locations)
{
    const struct bundle_list *request = packing->request;

    for (uint32_t i = 0; i < packing->item_count; i++)
        item_bins[i] = (uint32_t)(packing->bins[item_bins[i]].offer - packing->offers->nodes);
    put_head_first(packing, item_bins);
    for (uint32_t g = request->empty_head; g < request->group_count; g++) {
        const struct bundle_group *group = &request->groups[g];
        uint32_t *nodes = &item_bins[packing->first_items[g]];

        qsort(nodes, group->count, sizeof(*nodes), by_number);
        for (uint32_t i = 0; i < group->count; i++)
            locations[group->first + i].node = nodes[i];
    }
    if (request->empty_head)
        locations[0].node = locations[1].node;
}

static uint32_t pieces_of(const struct packing *packing, uint32_t bundle, int *size)
{
    int64_t amount = bundle_list_group(packing->request, bundle)->amounts[RESOURCE_GPU];

    return gpu_sizes_pieces(&packing->sizes, amount, size);
}

/* Gives devices to the bundles of one node, which `next` chains from `first` on. */
static bool assign_devices_on(const struct packing *packing, const uint32_t *next, uint32_t first,
                              struct location *locations, struct budget *budget)
{
    const struct offer *offer = &packing->offers->nodes[locations[first].node];
    uint32_t pieces[GPU_SIZES_MAX] = {0};
    struct gpu_layout layout;
    int size;

    for (uint32_t bundle = first; bundle != NO_INDEX; bundle = next[bundle]) {
        uint32_t count = pieces_of(packing, bundle, &size);

        pieces[size] += count;
    }
    if (!gpu_pieces_fit(offer, &packing->sizes, pieces, budget, &layout))
        return false;
    for (uint32_t bundle = first; bundle != NO_INDEX; bundle = next[bundle]) {
        uint32_t count = pieces_of(packing, bundle, &size);

        for (uint32_t d = 0; count > 0; d++) {
            if (layout.pieces[d][size] > 0) {
                layout.pieces[d][size]--;
                locations[bundle].gpus |= UINT64_C(1) << d;
                count--;
            }
        }
    }
    return true;
}

static bool assign_devices(struct packing *packing, struct location *locations, int64_t limit)
{
    uint32_t bundles = packing->request->bundle_count;
    uint32_t nodes = packing->offers->count;
    uint32_t *next = calloc((size_t)bundles + nodes, sizeof(*next));
    struct budget budget = {.limit = limit};
    bool done = true;

    if (!next)
        return false;

    uint32_t *first = next + bundles;

    for (uint32_t n = 0; n < nodes; n++)
        first[n] = NO_INDEX;
    for (uint32_t bundle = bundles; bundle-- > 0;) {
        next[bundle] = first[locations[bundle].node];
        first[locations[bundle].node] = bundle;
    }
    for (uint32_t n = 0; done && n < nodes; n++)
        done =
            first[n] == NO_INDEX || assign_devices_on(packing, next, first[n], locations, &budget);
    packing->budget.spent += budget.spent;
    free(next);
    return done;
}

/* Improves on the placement that the bins hold, and writes it out. */
static enum fit finish(struct packing *packing, struct placement *placement)
{
    const struct bundle_list *request = packing->request;
    struct solution solution = {.item_bins = calloc(packing->item_count, sizeof(uint32_t)),
                                .best = true};
    struct location *locations = calloc(request->bundle_count, sizeof(*locations));
    int64_t limit = packing->budget.limit;
    bool done = solution.item_bins && locations;

    if (done) {
        save_solution(&solution, packing);
        if (request->strategy == STRATEGY_PACK && solution.used > 1)
            improve_packing(packing, &solution);
        if (request->strategy == STRATEGY_SPREAD && solution.max_load > 1)
            improve_spreading(packing, &solution);
        assign_nodes(packing, solution.item_bins, locations);
        done = !packing->wants_gpus || assign_devices(packing, locations, limit);
    }
    if (done)
        *placement = (struct placement){locations, solution.used, solution.best, 0};
    else
        free(locations);
    free(solution.item_bins);
    return done ? FIT_YES : FIT_UNKNOWN;
}

static enum fit solve(struct packing *packing, struct placement *placement, struct error *why)
{
    if (packing_is_infeasible(packing, why))
        return FIT_NO;

    enum fit fit = place_first(packing);

    if (fit == FIT_YES && placement)
        fit = finish(packing, placement);
    if (fit != FIT_YES)
        packing_explain_failure(packing, fit, why);
    return fit;
}

enum fit placement_find(const struct bundle_list *request, const struct offers *offers,
                        int64_t budget, struct placement *placement, struct error *why)
{
    struct packing packing;
    enum fit fit = FIT_UNKNOWN;

    if (placement)
        placement_clear(placement);
    if (packing_init(&packing, request, offers, budget) < 0)
        error_set(why, "there is not enough memory to place %u bundles", request->bundle_count);
    else
        fit = solve(&packing, placement, why);
    if (placement)
        placement->steps = packing.budget.spent;
    packing_clear(&packing);
    return fit;
}

void placement_clear(struct placement *placement)
{
    free(placement->locations);
    *placement = (struct placement){0};
}
