/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/plan.h"

#include "common/scheduler/totals.h"

/* About 20 ms for a search that fails. */
#define STEPS INT64_C(4000000)

struct load {
    bool used;
    int64_t cpu;
    int64_t mem;
    uint64_t gpus;
};

static struct load *loads_of(const struct placement *placement, const struct bundle_list *request,
                             uint32_t offer_count)
{
    struct load *loads = xcalloc(offer_count, sizeof(*loads));

    for (uint32_t i = 0; i < request->group_count; i++) {
        const struct bundle_group *group = &request->groups[i];

        for (uint32_t bundle = group->first; bundle < group->first + group->count; bundle++) {
            struct load *load = &loads[placement->locations[bundle].node];

            load->used = true;
            load->cpu += group->amounts[RESOURCE_CPU];
            load->mem += group->amounts[RESOURCE_MEM];
            load->gpus |= placement->locations[bundle].gpus;
        }
    }
    return loads;
}

static enum fit place(struct plan *plan, const struct free_resources *avail, enum strategy strategy,
                      struct error *why)
{
    struct bundle_list request = avail->req->request;
    struct placement placement = {0};

    request.strategy = strategy;

    enum fit fit = placement_find(&request, &avail->offers, STEPS, &placement, why);

    if (fit != FIT_YES)
        return fit;

    struct load *loads = loads_of(&placement, &request, avail->offers.count);
    bool by_bundle = avail->req->memory_by == MEMORY_BY_BUNDLE;

    plan_clear(plan);
    plan->entries = xcalloc(request.bundle_count, sizeof(*plan->entries));
    for (int node = 0; node < node_record_count; node++) {
        const struct load *load =
            avail->offer_index[node] < 0 ? NULL : &loads[avail->offer_index[node]];

        if (load && load->used)
            plan->entries[plan->count++] = (struct plan_node){
                node, MAX(totals_round_up(load->cpu), 1),
                by_bundle ? totals_round_up(load->mem) : 0, __builtin_popcountll(load->gpus)};
    }
    xfree(loads);
    placement_clear(&placement);
    return FIT_YES;
}

static bool is_required(const struct free_resources *avail, int node)
{
    bitstr_t *required = avail->test->job->details->req_node_bitmap;

    return required && bit_test(required, node);
}

static size_t required_count(const struct free_resources *avail)
{
    bitstr_t *required = avail->test->job->details->req_node_bitmap;

    return required ? (size_t)bit_set_count(required) : 0;
}

static bool has_right_nodes(const struct plan *plan, const struct free_resources *avail)
{
    size_t required = 0;

    for (size_t i = 0; i < plan->count; i++)
        required += is_required(avail, plan->entries[i].node);
    return required == required_count(avail) && plan->count >= avail->test->min_nodes &&
           plan->count <= avail->test->max_nodes;
}

static bool is_within_totals(const struct plan *plan, const struct job_request *req)
{
    int64_t cpus = 0;
    int64_t gpus = 0;

    for (size_t i = 0; i < plan->count; i++) {
        cpus += plan->entries[i].cpus;
        gpus += plan->entries[i].gpus;
    }
    return cpus <= req->cpus && gpus <= req->gpus;
}

struct offer_score {
    uint32_t offer;
    int64_t keys[4]; /* the higher, the better */
};

static int compare_scores(const void *left, const void *right)
{
    const struct offer_score *a = left;
    const struct offer_score *b = right;

    for (size_t i = 0; i < ARRAY_SIZE(a->keys); i++) {
        if (a->keys[i] != b->keys[i])
            return a->keys[i] > b->keys[i] ? -1 : 1;
    }
    return a->offer < b->offer ? -1 : 1;
}

/* Sorts the offers: required nodes, then the plan's, then the largest. `count` gets the open
 * ones. */
static struct offer_score *rank_offers(const struct free_resources *avail, const struct plan *plan,
                                       size_t *count)
{
    const struct offers *offers = &avail->offers;
    struct offer_score *scores = xcalloc(offers->count, sizeof(*scores));

    *count = 0;
    for (uint32_t i = 0; i < offers->count; i++) {
        const struct offer *offer = &offers->nodes[i];

        *count += !offer->closed;
        scores[i] =
            (struct offer_score){i,
                                 {offer->closed ? -1 : is_required(avail, avail->nodes[i]), 0,
                                  offer->amounts[RESOURCE_GPU], offer->amounts[RESOURCE_CPU]}};
    }
    for (size_t i = 0; i < plan->count; i++)
        scores[avail->offer_index[plan->entries[i].node]].keys[1] = 1;
    qsort(scores, offers->count, sizeof(*scores), compare_scores);
    return scores;
}

/* Placement knows nothing of node counts or required nodes. So offer it only the nodes that the job
 * should get, and spread over all of them: first the fewest allowed, then also the plan's. */
static enum fit place_on_right_nodes(struct plan *plan, struct free_resources *avail,
                                     struct error *why)
{
    enum strategy strategy = avail->req->request.strategy;
    size_t fewest = MAX(required_count(avail), avail->test->min_nodes);
    size_t most = required_count(avail);
    size_t open;
    struct offer_score *scores = rank_offers(avail, plan, &open);
    enum fit fit = FIT_NO;

    for (size_t i = 0; i < plan->count; i++)
        most += !is_required(avail, plan->entries[i].node);
    /* With more nodes than bundles, a required one could be left out. */
    most = MIN(MAX(most, fewest), MIN(avail->test->max_nodes, avail->req->request.bundle_count));

    size_t counts[] = {strategy == STRATEGY_SPREAD ? most : fewest, most};

    strategy = strategy == STRATEGY_PACK ? STRATEGY_SPREAD : strategy;
    for (int try = 0; fit == FIT_NO && try <= (counts[1] > counts[0]); try++) {
        for (size_t i = 0; i < open; i++)
            avail->offers.nodes[scores[i].offer].closed = i >= counts[try];
        fit = place(plan, avail, strategy, why);
    }
    xfree(scores);
    return fit;
}

static enum fit try_plan(struct plan *plan, struct free_resources *avail, struct error *why)
{
    enum fit fit = place(plan, avail, avail->req->request.strategy, why);

    if (fit == FIT_YES && !has_right_nodes(plan, avail))
        fit = place_on_right_nodes(plan, avail, why);
    if (fit != FIT_YES)
        return fit;
    if (!has_right_nodes(plan, avail))
        error_set(why,
                  "the bundles do not go on the nodes, or the number of nodes, that it must have");
    else if (!is_within_totals(plan, avail->req))
        error_set(why,
                  "in whole CPUs and GPUs on each node, the bundles take more than it asks for");
    else
        return FIT_YES;
    return FIT_NO;
}

enum fit plan_make(struct plan *plan, struct free_resources *avail, struct error *why)
{
    struct plan made = {0};

    free_resources_update_offers(avail);

    enum fit fit = try_plan(&made, avail, why);

    plan_clear(fit == FIT_YES ? plan : &made);
    if (fit == FIT_YES)
        *plan = made;
    return fit;
}

void plan_clear(struct plan *plan)
{
    xfree(plan->entries);
    plan->count = 0;
}

void plan_nodes(const struct plan_node *entries, size_t count, bitstr_t *nodes)
{
    bit_clear_all(nodes);
    for (size_t i = 0; i < count; i++)
        bit_set(nodes, entries[i].node);
}
