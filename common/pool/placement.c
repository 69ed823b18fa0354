/* SPDX-License-Identifier: MIT */
/* Placement goes from cheap to dear: counting may refuse the request, a greedy pass may place it,
 * and only then comes the complete search. The same solvers, with a tighter limit each time, then
 * improve on the placement until a bound or the budget says stop. */
#include "common/pool/placement.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/pool/problem.h"

#define IMPROVEMENT_SHARE 16
#define SHORT_SEARCH_SHARE 32

/* The best placement so far. */
struct record {
    uint32_t *homes;
    uint32_t used;
    uint32_t peak;
    bool best;
};

static void keep(struct record *record, struct problem *problem)
{
    memcpy(record->homes, problem->homes, problem->item_count * sizeof(*record->homes));
    record->used = problem->used;
    record->peak = problem_peak(problem);
    problem->budget.spent += problem->item_count / 8 + problem->bin_count;
}

static bool fill(struct problem *problem, uint32_t bins, uint32_t peak)
{
    problem_reset(problem, peak);
    return greedy_fill(problem, bins);
}

static bool deal(struct problem *problem, uint32_t bins, uint32_t peak, enum deal by)
{
    problem_reset(problem, peak);
    return greedy_deal(problem, bins, by);
}

/* Keeps the solvers that follow to a part of what is left. Returns the limit to go back to. */
static int64_t ration(struct budget *budget, int64_t parts)
{
    int64_t limit = budget->limit;

    budget->limit = MIN(limit, budget->spent + (limit - budget->spent) / parts);
    return limit;
}

/* A short search settles what is small. Pricing cannot prove anything, but is better at the rest.
 */
static enum fit search(struct problem *problem, uint32_t bins, uint32_t peak)
{
    int64_t limit = ration(&problem->budget, SHORT_SEARCH_SHARE);

    problem_reset(problem, peak);

    enum fit fit = search_all(problem, bins);

    problem->budget.limit = limit;
    if (fit != FIT_UNKNOWN)
        return fit;
    ration(&problem->budget, 2);

    bool filled = pricing_fill(problem, bins, peak);

    problem->budget.limit = limit;
    if (filled)
        return FIT_YES;
    problem_reset(problem, peak);
    return search_all(problem, bins);
}

/* Any placement in at most `bins` bins, with at most `peak` items in each. */
static enum fit place(struct problem *problem, uint32_t bins, uint32_t peak)
{
    if (fill(problem, bins, peak) || deal(problem, bins, peak, DEAL_BY_FULLNESS))
        return FIT_YES;
    return search(problem, bins, peak);
}

static enum fit place_first(struct problem *problem)
{
    enum strategy strategy = problem->request->strategy;
    uint32_t bins = problem->bin_count;

    if (strategy == STRATEGY_STRICT_SPREAD) {
        if (fill(problem, bins, 1))
            return FIT_YES;

        bool finished = level_loads(problem, 1);

        return problem->left == 0 ? FIT_YES : finished ? FIT_NO : FIT_UNKNOWN;
    }
    if (strategy == STRATEGY_SPREAD) {
        /* Dealing can be slow where few bins have room, and must leave the others their turn. */
        int64_t limit = ration(&problem->budget, 2);
        bool dealt = deal(problem, bins, BUNDLES_MAX, DEAL_BY_COUNT);

        problem->budget.limit = limit;
        if (dealt)
            return FIT_YES;
    }
    return place(problem, strategy == STRATEGY_STRICT_PACK ? 1 : bins, BUNDLES_MAX);
}

static void limit_improvement(struct budget *budget)
{
    budget->limit = MIN(budget->limit, budget->spent + budget->limit / IMPROVEMENT_SHARE);
}

static void improve_packing(struct problem *problem, struct record *record)
{
    uint32_t fewest = shortage_fewest_bins(problem);
    enum fit fit = FIT_YES;

    limit_improvement(&problem->budget);
    for (uint32_t low = fewest; low < record->used && !budget_is_gone(&problem->budget);) {
        uint32_t bins = low + (record->used - low) / 2;

        if (deal(problem, bins, BUNDLES_MAX, DEAL_BY_FULLNESS))
            keep(record, problem);
        else
            low = bins + 1;
    }
    while (record->used > fewest && fit == FIT_YES) {
        fit = search(problem, record->used - 1, BUNDLES_MAX);
        if (fit == FIT_YES)
            keep(record, problem);
    }
    record->best = fit != FIT_UNKNOWN;
}

static bool bins_hold_all(const struct problem *problem, uint32_t peak)
{
    int64_t room = 0;

    for (uint32_t b = 0; b < problem->bin_count; b++)
        room += MIN(problem->bins[b].capacity[0], peak);
    return room >= problem->item_count;
}

static void improve_spreading(struct problem *problem, struct record *record)
{
    enum fit fit = level_loads(problem, 1) ? FIT_YES : FIT_UNKNOWN;

    limit_improvement(&problem->budget);
    level_loads(problem, BUNDLES_MAX);
    keep(record, problem);
    while (fit == FIT_YES && bins_hold_all(problem, record->peak - 1)) {
        fit = place(problem, problem->bin_count, record->peak - 1);
        if (fit == FIT_YES && !level_loads(problem, BUNDLES_MAX))
            fit = FIT_UNKNOWN;
        if (fit == FIT_YES)
            keep(record, problem);
    }
    record->best = fit != FIT_UNKNOWN;
}

static int by_number(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;

    return (a > b) - (a < b);
}

static bool are_alike(const struct problem *problem, const struct offer *a, const struct offer *b)
{
    for (int d = 1; d < problem->dimensions; d++) {
        if (problem_offered(problem, a, d) != problem_offered(problem, b, d))
            return false;
    }
    return !problem->wants_gpus || (a->gpu_count == b->gpu_count &&
                                    memcmp(a->gpus, b->gpus, a->gpu_count * sizeof(*a->gpus)) == 0);
}

/* Programs look for rank 0 on the step's first node. So that node and the one of bundle 0 trade
 * their bundles, if they can. */
static void put_head_first(const struct problem *problem, uint32_t *nodes)
{
    const struct request *request = problem->request;
    const uint32_t *of_head = &nodes[problem->first_items[request->empty_head]];
    uint32_t head = NOWHERE;
    uint32_t first = NOWHERE;

    for (uint32_t i = 0; i < request->groups[request->empty_head].count; i++)
        head = MIN(head, of_head[i]);
    for (uint32_t i = 0; i < problem->item_count; i++)
        first = MIN(first, nodes[i]);
    if (!are_alike(problem, &problem->offers->nodes[head], &problem->offers->nodes[first]))
        return;
    for (uint32_t i = 0; i < problem->item_count; i++) {
        if (nodes[i] == head || nodes[i] == first)
            nodes[i] = nodes[i] == head ? first : head;
    }
}

/* Gives each bundle its node. Equal bundles get theirs in the order of the offers, so that ranks
 * which are neighbours share a node. */
static void assign_nodes(const struct problem *problem, uint32_t *homes, struct spot *spots)
{
    const struct request *request = problem->request;

    for (uint32_t i = 0; i < problem->item_count; i++)
        homes[i] = (uint32_t)(problem->bins[homes[i]].offer - problem->offers->nodes);
    put_head_first(problem, homes);
    for (uint32_t g = request->empty_head; g < request->group_count; g++) {
        const struct group *group = &request->groups[g];
        uint32_t *nodes = &homes[problem->first_items[g]];

        qsort(nodes, group->count, sizeof(*nodes), by_number);
        for (uint32_t i = 0; i < group->count; i++)
            spots[group->first + i].node = nodes[i];
    }
    if (request->empty_head)
        spots[0].node = spots[1].node;
}

static uint32_t pieces_of(const struct problem *problem, uint32_t bundle, int *size)
{
    int64_t amount = request_group(problem->request, bundle)->amounts[RESOURCE_GPU];

    return sizes_cut(&problem->sizes, amount, size);
}

/* Gives devices to the bundles of one node, which `next` chains from `first` on. */
static bool assign_devices_on(const struct problem *problem, const uint32_t *next, uint32_t first,
                              struct spot *spots, struct budget *budget)
{
    const struct offer *offer = &problem->offers->nodes[spots[first].node];
    uint32_t pieces[SIZES_MAX] = {0};
    struct cutting cutting;
    int size;

    for (uint32_t bundle = first; bundle != NOWHERE; bundle = next[bundle]) {
        uint32_t count = pieces_of(problem, bundle, &size);

        pieces[size] += count;
    }
    if (!devices_hold(offer, &problem->sizes, pieces, budget, &cutting))
        return false;
    for (uint32_t bundle = first; bundle != NOWHERE; bundle = next[bundle]) {
        uint32_t count = pieces_of(problem, bundle, &size);

        for (uint32_t d = 0; count > 0; d++) {
            if (cutting.pieces[d][size] > 0) {
                cutting.pieces[d][size]--;
                spots[bundle].gpus |= UINT64_C(1) << d;
                count--;
            }
        }
    }
    return true;
}

static bool assign_devices(struct problem *problem, struct spot *spots, int64_t limit)
{
    uint32_t bundles = problem->request->bundle_count;
    uint32_t nodes = problem->offers->count;
    uint32_t *next = calloc((size_t)bundles + nodes, sizeof(*next));
    struct budget budget = {.limit = limit};
    bool done = true;

    if (!next)
        return false;

    uint32_t *first = next + bundles;

    for (uint32_t n = 0; n < nodes; n++)
        first[n] = NOWHERE;
    for (uint32_t bundle = bundles; bundle-- > 0;) {
        next[bundle] = first[spots[bundle].node];
        first[spots[bundle].node] = bundle;
    }
    for (uint32_t n = 0; done && n < nodes; n++)
        done = first[n] == NOWHERE || assign_devices_on(problem, next, first[n], spots, &budget);
    problem->budget.spent += budget.spent;
    free(next);
    return done;
}

/* Improves on the placement that the bins hold, and writes it out. */
static enum fit finish(struct problem *problem, struct placement *placement)
{
    const struct request *request = problem->request;
    struct record record = {.homes = calloc(problem->item_count, sizeof(uint32_t)), .best = true};
    struct spot *spots = calloc(request->bundle_count, sizeof(*spots));
    int64_t limit = problem->budget.limit;
    bool done = record.homes && spots;

    if (done) {
        keep(&record, problem);
        if (request->strategy == STRATEGY_PACK && record.used > 1)
            improve_packing(problem, &record);
        if (request->strategy == STRATEGY_SPREAD && record.peak > 1)
            improve_spreading(problem, &record);
        assign_nodes(problem, record.homes, spots);
        done = !problem->wants_gpus || assign_devices(problem, spots, limit);
    }
    if (done)
        *placement = (struct placement){spots, record.used, record.best, 0};
    else
        free(spots);
    free(record.homes);
    return done ? FIT_YES : FIT_UNKNOWN;
}

static enum fit solve(struct problem *problem, struct placement *placement, struct error *why)
{
    if (shortage_is_plain(problem, why))
        return FIT_NO;

    enum fit fit = place_first(problem);

    if (fit == FIT_YES && placement)
        fit = finish(problem, placement);
    if (fit != FIT_YES)
        shortage_describe(problem, fit, why);
    return fit;
}

enum fit placement_find(const struct request *request, const struct offers *offers, int64_t budget,
                        struct placement *placement, struct error *why)
{
    struct problem problem;
    enum fit fit = FIT_UNKNOWN;

    if (placement)
        placement_clear(placement);
    if (problem_init(&problem, request, offers, budget) < 0)
        error_set(why, "there is not enough memory to place %u bundles", request->bundle_count);
    else
        fit = solve(&problem, placement, why);
    if (placement)
        placement->steps = problem.budget.spent;
    problem_clear(&problem);
    return fit;
}

void placement_clear(struct placement *placement)
{
    free(placement->spots);
    *placement = (struct placement){0};
}
