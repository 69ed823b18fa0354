/* SPDX-License-Identifier: MIT */
/* For tight requests with many bundles of few kinds, where the greedy passes waste too much and the
 * complete search is lost among the first bins. Each bin gets the most valuable filling that a
 * short search finds. Kinds that are left over, or end up in wasteful fillings, then rise in price,
 * so that the next round deals with them while there is still a choice. The cutting-stock
 * literature calls this sequential value correction. */
#include <sys/param.h>

#include "common/pool/problem.h"

#define ROUNDS 60
#define TRIES_PER_FILLING 1500
#define CORRECTION 0.15

struct filling {
    uint32_t counts[KINDS_STUDIED];
    double value;
};

struct market {
    struct problem *problem;
    double weights[DIMENSIONS_MAX]; /* they make one size of all dimensions */
    double sizes[KINDS_STUDIED];
    double prices[KINDS_STUDIED];  /* for each unit of size */
    uint32_t order[KINDS_STUDIED]; /* the kinds, dearest first */
    struct filling trial;
    struct filling best;
    int tries_left;
};

static double size_of(const struct market *market, const int64_t *amounts)
{
    double size = 0;

    for (int d = 1; d < market->problem->dimensions; d++)
        size += market->weights[d] * (double)amounts[d];
    return size;
}

static void sort_by_price(struct market *market)
{
    for (uint32_t k = 0; k < market->problem->kind_count; k++) {
        uint32_t i = k;

        for (; i > 0 && market->prices[market->order[i - 1]] < market->prices[k]; i--)
            market->order[i] = market->order[i - 1];
        market->order[i] = k;
    }
}

/* Tries the counts of the kinds from `rank` on. The depth is at most KINDS_STUDIED. */
// NOLINTNEXTLINE(misc-no-recursion)
static void try_fillings(struct market *market, struct bin *bin, uint32_t rank, double value)
{
    struct problem *problem = market->problem;

    if (value > market->best.value) {
        market->best = market->trial;
        market->best.value = value;
    }
    for (; rank < problem->kind_count; rank++) {
        uint32_t k = market->order[rank];
        const struct kind *kind = &problem->kinds[k];
        uint32_t count = kind->left ? problem_room(problem, bin, kind, kind->left) : 0;

        if (count > 0 &&
            value + market->prices[k] * size_of(market, bin->free) <= market->best.value)
            return;
        for (; count > 0 && market->tries_left-- > 0; count--) {
            problem_charge(problem, bin, kind, count);
            market->trial.counts[k] = count;
            try_fillings(market, bin, rank + 1,
                         value + count * market->sizes[k] * market->prices[k]);
            market->trial.counts[k] = 0;
            problem_charge(problem, bin, kind, -(int64_t)count);
        }
    }
}

static bool can_repeat(const struct market *market, const struct bin *bin)
{
    const struct problem *problem = market->problem;

    for (uint32_t k = 0; k < problem->kind_count; k++) {
        if (market->best.counts[k] > problem->kinds[k].left)
            return false;
    }
    return bin > problem->bins && problem_bins_alike(problem, bin - 1, bin);
}

/* Adds to `costs` the room that each kind's items have cost, with their part of what is wasted. */
static void fill_bin(struct market *market, struct bin *bin, double *costs)
{
    struct problem *problem = market->problem;
    double room = size_of(market, bin->free);

    if (!can_repeat(market, bin)) {
        market->best = (struct filling){0};
        market->tries_left = TRIES_PER_FILLING;
        try_fillings(market, bin, 0, 0);
    }
    for (uint32_t k = 0; k < problem->kind_count; k++) {
        if (market->best.counts[k] > 0)
            problem_put(problem, bin, &problem->kinds[k], market->best.counts[k]);
    }

    double filled = room - size_of(market, bin->free);

    for (uint32_t k = 0; filled > 0 && k < problem->kind_count; k++)
        costs[k] += market->best.counts[k] * room / filled;
    problem->budget.spent += problem->kind_count;
}

static void play_round(struct market *market, uint32_t bins)
{
    struct problem *problem = market->problem;
    double costs[KINDS_STUDIED] = {0};

    sort_by_price(market);
    for (uint32_t b = 0; b < bins && problem->left > 0 && !budget_is_gone(&problem->budget); b++)
        fill_bin(market, &problem->bins[b], costs);
    for (uint32_t k = 0; k < problem->kind_count; k++) {
        const struct kind *kind = &problem->kinds[k];
        double cost = (costs[k] + 2.0 * kind->left) / kind->count;

        market->prices[k] *= 1 + CORRECTION * (MIN(cost, 2) - 1);
    }
}

bool pricing_fill(struct problem *problem, uint32_t bins, uint32_t peak)
{
    struct market market = {.problem = problem};

    if (problem->kind_count > KINDS_STUDIED)
        return false;
    for (int d = 1; d < problem->dimensions; d++) {
        double supply = (double)problem->supply[d] + 1;

        market.weights[d] = (double)problem->demand[d] / supply / supply;
    }
    for (uint32_t k = 0; k < problem->kind_count; k++) {
        market.sizes[k] = size_of(&market, problem->kinds[k].need);
        market.prices[k] = 1;
    }
    for (int round = 0; round < ROUNDS && !budget_is_gone(&problem->budget); round++) {
        problem_reset(problem, peak);
        play_round(&market, bins);
        if (problem->left == 0)
            return true;
    }
    return false;
}
