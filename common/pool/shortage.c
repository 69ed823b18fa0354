/* SPDX-License-Identifier: MIT */
/* Bounds from counting, and the sentences that tell a user what is short. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/pool/problem.h"

static const char *name_of(const struct problem *problem, int dimension)
{
    return resources_name(&problem->request->resources, problem->resource[dimension]);
}

static struct word amount_in(const struct problem *problem, int dimension, int64_t amount)
{
    return resources_format(&problem->offers->resources, name_of(problem, dimension), amount);
}

/* Words that explain an amount which is less than what `smesh offers` shows. */
static const char *proviso(const struct problem *problem, int dimension)
{
    if (dimension == problem->whole_cpus)
        return " in whole CPUs";
    if (problem->resource[dimension] == RESOURCE_GPU && problem->sizes.count == 1)
        return " in whole GPUs";
    return "";
}

/* How often one node has `need`, in one dimension alone. */
static int64_t times_on(const struct problem *problem, const struct offer *offer, int dimension,
                        int64_t need)
{
    int64_t unit = MIN(need, AMOUNT_ONE);
    int64_t pieces = 0;

    if (problem->resource[dimension] != RESOURCE_GPU || offer->closed)
        return problem_offered(problem, offer, dimension) / need;
    for (uint32_t d = 0; d < offer->gpu_count; d++)
        pieces += offer->gpus[d] / unit;
    return pieces / (need / unit);
}

/* The dimension that leaves the least room for a kind. */
static int scarcest(const struct problem *problem, const struct kind *kind, int64_t most_on_one)
{
    int64_t least = INT64_MAX;
    int found = 1;

    for (int d = 1; d < problem->dimensions; d++) {
        int64_t room = 0;

        for (uint32_t n = 0; kind->need[d] > 0 && n < problem->offers->count; n++)
            room +=
                MIN(times_on(problem, &problem->offers->nodes[n], d, kind->need[d]), most_on_one);
        if (kind->need[d] > 0 && room < least) {
            least = room;
            found = d;
        }
    }
    return found;
}

static int tightest(const struct problem *problem)
{
    int found = 1;

    for (int d = 2; d < problem->dimensions; d++) {
        if ((double)problem->demand[d] * (double)problem->supply[found] >
            (double)problem->demand[found] * (double)problem->supply[d])
            found = d;
    }
    return found;
}

static int64_t largest_offer(const struct problem *problem, int dimension)
{
    int64_t largest = 0;

    for (uint32_t n = 0; n < problem->offers->count; n++)
        largest = MAX(largest, problem_offered(problem, &problem->offers->nodes[n], dimension));
    return largest;
}

static int check_dimension(const struct problem *problem, int d, struct error *why)
{
    const char *name = name_of(problem, d);
    int64_t largest = largest_offer(problem, d);

    if (problem->demand[d] > 0 && problem->supply[d] == 0 && resource_name_prefix(name))
        return error_set(why,
                         "%s is short: none is on offer; for a type of GPU, leave it out and give "
                         "the job --gres=gpu:TYPE:N",
                         name);
    if (problem->demand[d] > 0 && resources_find(&problem->offers->resources, name) < 0)
        return error_set(
            why,
            "%s is short: there is no such resource; besides cpu, mem and gpu, a job has "
            "only those of its --mesh-resources",
            name);
    if (problem->demand[d] > problem->supply[d])
        return error_set(why, "%s is short: the bundles need %s, with %s on offer%s", name,
                         amount_in(problem, d, problem->demand[d]).text,
                         problem->supply[d] ? amount_in(problem, d, problem->supply[d]).text
                                            : "none",
                         problem->supply[d] ? proviso(problem, d) : "");
    if (problem->request->strategy == STRATEGY_STRICT_PACK && problem->demand[d] > largest)
        return error_set(why,
                         "%s is short: strict-pack needs %s on one node, and none has over %s%s",
                         name, amount_in(problem, d, problem->demand[d]).text,
                         amount_in(problem, d, largest).text, proviso(problem, d));
    for (uint32_t k = 0; k < problem->kind_count; k++) {
        const struct kind *kind = &problem->kinds[k];

        if (kind->need[d] > largest)
            return error_set(why, "%s is short: bundle %u needs %s, and no node has over %s%s",
                             name, kind->group->first, amount_in(problem, d, kind->need[d]).text,
                             amount_in(problem, d, largest).text, proviso(problem, d));
    }
    return 0;
}

/* How many items need at least as much as `kind`, of everything. */
static int64_t count_no_smaller(struct problem *problem, const struct kind *kind)
{
    int64_t count = 0;

    for (uint32_t k = 0; k < problem->kind_count; k++) {
        int d = 1;

        while (d < problem->dimensions && problem->kinds[k].need[d] >= kind->need[d])
            d++;
        count += d == problem->dimensions ? problem->kinds[k].count : 0;
    }
    problem->budget.spent += problem->kind_count;
    return count;
}

static int check_kind(struct problem *problem, uint32_t k, struct error *why)
{
    const struct kind *kind = &problem->kinds[k];
    bool one_each = problem->request->strategy == STRATEGY_STRICT_SPREAD;
    int64_t most_on_one = one_each ? 1 : BUNDLES_MAX;
    int64_t wanted = count_no_smaller(problem, kind);
    struct text amounts = {0};
    int64_t room = 0;

    for (uint32_t b = 0; b < problem->bin_count; b++)
        room += MIN(problem->bins[b].slots[k], most_on_one);
    if (room >= wanted)
        return 0;

    const char *name = name_of(problem, scarcest(problem, kind, most_on_one));

    request_describe_group(problem->request, kind->group, &problem->offers->resources, &amounts);
    if (room == 0)
        error_set(why, "%s is short: no node has all of %s for bundle %u", name,
                  text_string(&amounts), kind->group->first);
    else
        error_set(why,
                  "%s is short: %" PRId64 " bundles need %s%s%s, and there is room for %" PRId64,
                  name, wanted, text_string(&amounts), wanted > kind->count ? " or more" : "",
                  one_each ? " on a node each" : "", room);
    text_clear(&amounts);
    return -1;
}

bool shortage_is_plain(struct problem *problem, struct error *why)
{
    int64_t open_nodes = problem->supply[0] / problem->item_count;

    for (int d = 1; d < problem->dimensions; d++) {
        if (check_dimension(problem, d, why) < 0)
            return true;
    }
    if (problem->request->strategy == STRATEGY_STRICT_SPREAD && problem->item_count > open_nodes) {
        error_set(why, "nodes are short: strict-spread needs %u, with %" PRId64 " on offer",
                  problem->item_count, open_nodes);
        return true;
    }
    for (uint32_t k = 0; k < problem->studied; k++) {
        if (check_kind(problem, k, why) < 0)
            return true;
    }
    return false;
}

void shortage_describe(const struct problem *problem, enum fit fit, struct error *why)
{
    enum strategy strategy = problem->request->strategy;
    int d = tightest(problem);
    const struct kind *kind = problem->kinds;

    if (fit == FIT_NO && strategy == STRATEGY_STRICT_SPREAD) {
        while (kind->left == 0)
            kind++;
        error_set(why, "%s is short: only %u of the %u bundles can have a node each",
                  name_of(problem, scarcest(problem, kind, 1)), problem->used, problem->item_count);
    } else if (fit == FIT_NO && strategy == STRATEGY_STRICT_PACK) {
        error_set(why, "%s is short: no one node holds all the bundles, as strict-pack needs",
                  name_of(problem, d));
    } else if (fit == FIT_NO) {
        error_set(why,
                  "%s is short: the bundles need %s of the %s on offer, but do not fit into the %s",
                  name_of(problem, d), amount_in(problem, d, problem->demand[d]).text,
                  amount_in(problem, d, problem->supply[d]).text,
                  problem->resource[d] == RESOURCE_GPU ? "nodes and their devices" : "nodes");
    } else {
        error_set(why,
                  "the search found no placement within its budget: %s is tight, with %s needed "
                  "and %s on offer",
                  name_of(problem, d), amount_in(problem, d, problem->demand[d]).text,
                  amount_in(problem, d, problem->supply[d]).text);
    }
}

static int descending(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;

    return (a < b) - (a > b);
}

/* How many of the largest `amounts`, one for each bin, add up to `wanted`. */
static uint32_t bins_for(struct problem *problem, int64_t *amounts, int64_t wanted)
{
    uint32_t count = 0;

    qsort(amounts, problem->bin_count, sizeof(*amounts), descending);
    while (wanted > 0 && count < problem->bin_count)
        wanted -= amounts[count++];
    problem->budget.spent += 8 * (int64_t)problem->bin_count;
    return count;
}

uint32_t shortage_fewest_bins(struct problem *problem)
{
    int64_t *amounts = calloc(problem->bin_count, sizeof(*amounts));
    uint32_t fewest = 1;

    for (int d = 0; amounts && d < problem->dimensions; d++) {
        for (uint32_t b = 0; b < problem->bin_count; b++)
            amounts[b] = problem->bins[b].capacity[d];

        uint32_t count = bins_for(problem, amounts, problem->demand[d]);

        fewest = MAX(fewest, count);
    }
    for (uint32_t k = 0; amounts && k < problem->studied; k++) {
        for (uint32_t b = 0; b < problem->bin_count; b++)
            amounts[b] = problem->bins[b].slots[k];

        uint32_t count = bins_for(problem, amounts, count_no_smaller(problem, &problem->kinds[k]));

        fewest = MAX(fewest, count);
    }
    free(amounts);
    return fewest;
}
