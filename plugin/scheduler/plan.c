/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/plan.h"

#include "common/scheduler/totals.h"

/* Some 20 ms for a search that gets nowhere. */
#define STEPS INT64_C(4000000)

struct load {
    bool used;
    int64_t cpu;
    int64_t mem;
    uint64_t gpus;
};

static struct load *loads_of(const struct placement *placement, const struct request *request,
                             uint32_t offer_count)
{
    struct load *loads = xcalloc(offer_count, sizeof(*loads));

    for (uint32_t i = 0; i < request->group_count; i++) {
        const struct group *group = &request->groups[i];

        for (uint32_t bundle = group->first; bundle < group->first + group->count; bundle++) {
            struct load *load = &loads[placement->spots[bundle].node];

            load->used = true;
            load->cpu += group->amounts[RESOURCE_CPU];
            load->mem += group->amounts[RESOURCE_MEM];
            load->gpus |= placement->spots[bundle].gpus;
        }
    }
    return loads;
}

static enum fit place(struct plan *plan, const struct census *census, enum strategy strategy,
                      struct error *why)
{
    struct request request = census->demand->request;
    struct placement placement = {0};

    request.strategy = strategy;

    enum fit fit = placement_find(&request, &census->offers, STEPS, &placement, why);

    if (fit != FIT_YES)
        return fit;

    struct load *loads = loads_of(&placement, &request, census->offers.count);
    bool by_bundle = census->demand->memory_by == MEMORY_BY_BUNDLE;

    plan_clear(plan);
    plan->portions = xcalloc(request.bundle_count, sizeof(*plan->portions));
    for (int node = 0; node < node_record_count; node++) {
        const struct load *load = census->places[node] < 0 ? NULL : &loads[census->places[node]];

        if (load && load->used)
            plan->portions[plan->count++] = (struct portion){
                node, MAX(totals_whole(load->cpu), 1), by_bundle ? totals_whole(load->mem) : 0,
                __builtin_popcountll(load->gpus)};
    }
    xfree(loads);
    placement_clear(&placement);
    return FIT_YES;
}

static bool is_required(const struct census *census, int node)
{
    bitstr_t *required = census->trial->job->details->req_node_bitmap;

    return required && bit_test(required, node);
}

static size_t required_count(const struct census *census)
{
    bitstr_t *required = census->trial->job->details->req_node_bitmap;

    return required ? (size_t)bit_set_count(required) : 0;
}

static bool has_right_nodes(const struct plan *plan, const struct census *census)
{
    size_t required = 0;

    for (size_t i = 0; i < plan->count; i++)
        required += is_required(census, plan->portions[i].node);
    return required == required_count(census) && plan->count >= census->trial->min_nodes &&
           plan->count <= census->trial->max_nodes;
}

static bool is_within_totals(const struct plan *plan, const struct demand *demand)
{
    int64_t cpus = 0;
    int64_t gpus = 0;

    for (size_t i = 0; i < plan->count; i++) {
        cpus += plan->portions[i].cpus;
        gpus += plan->portions[i].gpus;
    }
    return cpus <= demand->cpus && gpus <= demand->gpus;
}

struct merit {
    uint32_t offer;
    int64_t keys[4]; /* the higher, the better */
};

static int compare_merits(const void *left, const void *right)
{
    const struct merit *a = left;
    const struct merit *b = right;

    for (size_t i = 0; i < ARRAY_SIZE(a->keys); i++) {
        if (a->keys[i] != b->keys[i])
            return a->keys[i] > b->keys[i] ? -1 : 1;
    }
    return a->offer < b->offer ? -1 : 1;
}

/* The open offers, best first: the required nodes, then those of the plan, then the roomiest. */
static struct merit *rank_offers(const struct census *census, const struct plan *plan,
                                 size_t *count)
{
    const struct offers *offers = &census->offers;
    struct merit *merits = xcalloc(offers->count, sizeof(*merits));

    *count = 0;
    for (uint32_t i = 0; i < offers->count; i++) {
        const struct offer *offer = &offers->nodes[i];

        *count += !offer->closed;
        merits[i] = (struct merit){i,
                                   {offer->closed ? -1 : is_required(census, census->nodes[i]), 0,
                                    offer->amounts[RESOURCE_GPU], offer->amounts[RESOURCE_CPU]}};
    }
    for (size_t i = 0; i < plan->count; i++)
        merits[census->places[plan->portions[i].node]].keys[1] = 1;
    qsort(merits, offers->count, sizeof(*merits), compare_merits);
    return merits;
}

/* Placement knows nothing of node counts or required nodes. So it gets just the nodes that the job
 * is to have, and is told to use them all: first the fewest, then those of its own plan too. */
static enum fit place_on_right_nodes(struct plan *plan, struct census *census, struct error *why)
{
    enum strategy strategy = census->demand->request.strategy;
    size_t fewest = MAX(required_count(census), census->trial->min_nodes);
    size_t most = required_count(census);
    size_t open;
    struct merit *merits = rank_offers(census, plan, &open);
    enum fit fit = FIT_NO;

    for (size_t i = 0; i < plan->count; i++)
        most += !is_required(census, plan->portions[i].node);
    /* With more nodes than bundles, a required one could be left out. */
    most =
        MIN(MAX(most, fewest), MIN(census->trial->max_nodes, census->demand->request.bundle_count));

    size_t counts[] = {strategy == STRATEGY_SPREAD ? most : fewest, most};

    strategy = strategy == STRATEGY_PACK ? STRATEGY_SPREAD : strategy;
    for (int try = 0; fit == FIT_NO && try <= (counts[1] > counts[0]); try++) {
        for (size_t i = 0; i < open; i++)
            census->offers.nodes[merits[i].offer].closed = i >= counts[try];
        fit = place(plan, census, strategy, why);
    }
    xfree(merits);
    return fit;
}

static enum fit try_plan(struct plan *plan, struct census *census, struct error *why)
{
    enum fit fit = place(plan, census, census->demand->request.strategy, why);

    if (fit == FIT_YES && !has_right_nodes(plan, census))
        fit = place_on_right_nodes(plan, census, why);
    if (fit != FIT_YES)
        return fit;
    if (!has_right_nodes(plan, census))
        error_set(why,
                  "the bundles do not go on the nodes, or the number of nodes, that it must have");
    else if (!is_within_totals(plan, census->demand))
        error_set(why,
                  "in whole CPUs and GPUs on each node, the bundles take more than it asks for");
    else
        return FIT_YES;
    return FIT_NO;
}

enum fit plan_make(struct plan *plan, struct census *census, struct error *why)
{
    struct plan made = {0};

    census_offer(census);

    enum fit fit = try_plan(&made, census, why);

    plan_clear(fit == FIT_YES ? plan : &made);
    if (fit == FIT_YES)
        *plan = made;
    return fit;
}

void plan_clear(struct plan *plan)
{
    xfree(plan->portions);
    plan->count = 0;
}

void plan_nodes(const struct portion *portions, size_t count, bitstr_t *nodes)
{
    bit_clear_all(nodes);
    for (size_t i = 0; i < count; i++)
        bit_set(nodes, portions[i].node);
}
