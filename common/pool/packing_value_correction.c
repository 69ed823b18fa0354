/* SPDX-License-Identifier: MIT */
/* Sequential value correction, from the cutting-stock literature. It is for tight requests with
 * many bundles of few kinds, where the greedy solvers waste too much and the exhaustive search
 * never gets past the first bins. Each bin gets the most valuable filling that a short search
 * finds. Kinds that are left over, or land in wasteful fillings, then get a higher price, so that
 * the next round places them earlier. */
#include <sys/param.h>

#include "common/pool/packing.h"

#define ROUNDS 60
#define TRIES_PER_FILLING 1500
#define CORRECTION 0.15

struct filling {
    uint32_t counts[BOUNDED_KINDS_MAX];
    double value;
};

struct solver {
    struct packing *packing;
    double weights[DIMENSIONS_MAX]; /* to reduce all dimensions to one size */
    double sizes[BOUNDED_KINDS_MAX];
    double prices[BOUNDED_KINDS_MAX];  /* for each unit of size */
    uint32_t order[BOUNDED_KINDS_MAX]; /* the kinds, by descending price */
    struct filling current;
    struct filling best;
    int tries_left;
};

static double size_of(const struct solver *solver, const int64_t *amounts)
{
    double size = 0;

    for (int d = 1; d < solver->packing->dimensions; d++)
        size += solver->weights[d] * (double)amounts[d];
    return size;
}

static void sort_by_price(struct solver *solver)
{
    for (uint32_t k = 0; k < solver->packing->kind_count; k++) {
        uint32_t i = k;

        for (; i > 0 && solver->prices[solver->order[i - 1]] < solver->prices[k]; i--)
            solver->order[i] = solver->order[i - 1];
        solver->order[i] = k;
    }
}

/* Tries all counts of the kinds from `rank` on. It recurses at most BOUNDED_KINDS_MAX deep. */
// NOLINTNEXTLINE(misc-no-recursion)
static void try_fillings(struct solver *solver, struct bin *bin, uint32_t rank, double value)
{
    struct packing *packing = solver->packing;

    if (value > solver->best.value) {
        solver->best = solver->current;
        solver->best.value = value;
    }
    for (; rank < packing->kind_count; rank++) {
        uint32_t k = solver->order[rank];
        const struct kind *kind = &packing->kinds[k];
        uint32_t count = kind->left ? packing_fit_count(packing, bin, kind, kind->left) : 0;

        if (count > 0 &&
            value + solver->prices[k] * size_of(solver, bin->free) <= solver->best.value)
            return;
        for (; count > 0 && solver->tries_left-- > 0; count--) {
            packing_adjust_load(packing, bin, kind, count);
            solver->current.counts[k] = count;
            try_fillings(solver, bin, rank + 1,
                         value + count * solver->sizes[k] * solver->prices[k]);
            solver->current.counts[k] = 0;
            packing_adjust_load(packing, bin, kind, -(int64_t)count);
        }
    }
}

static bool can_repeat(const struct solver *solver, const struct bin *bin)
{
    const struct packing *packing = solver->packing;

    for (uint32_t k = 0; k < packing->kind_count; k++) {
        if (solver->best.counts[k] > packing->kinds[k].left)
            return false;
    }
    return bin > packing->bins && packing_bins_alike(packing, bin - 1, bin);
}

/* Fills a bin, and adds to `costs` the space that each kind took, with its share of the waste. */
static void fill_bin(struct solver *solver, struct bin *bin, double *costs)
{
    struct packing *packing = solver->packing;
    double room = size_of(solver, bin->free);

    if (!can_repeat(solver, bin)) {
        solver->best = (struct filling){0};
        solver->tries_left = TRIES_PER_FILLING;
        try_fillings(solver, bin, 0, 0);
    }
    for (uint32_t k = 0; k < packing->kind_count; k++) {
        if (solver->best.counts[k] > 0)
            packing_put(packing, bin, &packing->kinds[k], solver->best.counts[k]);
    }

    double filled = room - size_of(solver, bin->free);

    for (uint32_t k = 0; filled > 0 && k < packing->kind_count; k++)
        costs[k] += solver->best.counts[k] * room / filled;
    packing->budget.spent += packing->kind_count;
}

static void run_round(struct solver *solver, uint32_t bins)
{
    struct packing *packing = solver->packing;
    double costs[BOUNDED_KINDS_MAX] = {0};

    sort_by_price(solver);
    for (uint32_t b = 0; b < bins && packing->left > 0 && !budget_is_spent(&packing->budget); b++)
        fill_bin(solver, &packing->bins[b], costs);
    for (uint32_t k = 0; k < packing->kind_count; k++) {
        const struct kind *kind = &packing->kinds[k];
        double cost = (costs[k] + 2.0 * kind->left) / kind->count;

        solver->prices[k] *= 1 + CORRECTION * (MIN(cost, 2) - 1);
    }
}

bool packing_value_correction(struct packing *packing, uint32_t bins, uint32_t max_load)
{
    struct solver solver = {.packing = packing};

    if (packing->kind_count > BOUNDED_KINDS_MAX)
        return false;
    for (int d = 1; d < packing->dimensions; d++) {
        double supply = (double)packing->supply[d] + 1;

        solver.weights[d] = (double)packing->demand[d] / supply / supply;
    }
    for (uint32_t k = 0; k < packing->kind_count; k++) {
        solver.sizes[k] = size_of(&solver, packing->kinds[k].need);
        solver.prices[k] = 1;
    }
    for (int round = 0; round < ROUNDS && !budget_is_spent(&packing->budget); round++) {
        packing_reset(packing, max_load);
        run_round(&solver, bins);
        if (packing->left == 0)
            return true;
    }
    return false;
}
