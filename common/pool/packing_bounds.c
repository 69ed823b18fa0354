/* SPDX-License-Identifier: MIT */
/* Lower bounds from counting, and the error messages that name the resource which is short. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/pool/packing.h"

static const char *name_of(const struct packing *packing, int dimension)
{
    return resources_name(&packing->request->resources, packing->resource[dimension]);
}

static struct word amount_in(const struct packing *packing, int dimension, int64_t amount)
{
    return resources_format(&packing->offers->resources, name_of(packing, dimension), amount);
}

/* Explains why an amount in a message is less than what `smesh offers` shows. */
static const char *amount_qualifier(const struct packing *packing, int dimension)
{
    if (dimension == packing->whole_cpus)
        return " in whole CPUs";
    if (packing->resource[dimension] == RESOURCE_GPU && packing->sizes.count == 1)
        return " in whole GPUs";
    return "";
}

/* How many times `need` fits on a node, in one dimension alone. */
static int64_t fit_count_on(const struct packing *packing, const struct offer *offer, int dimension,
                            int64_t need)
{
    int64_t unit = MIN(need, AMOUNT_ONE);
    int64_t pieces = 0;

    if (packing->resource[dimension] != RESOURCE_GPU || offer->closed)
        return packing_offered(packing, offer, dimension) / need;
    for (uint32_t d = 0; d < offer->gpu_count; d++)
        pieces += offer->gpus[d] / unit;
    return pieces / (need / unit);
}

/* The dimension that leaves the least room for a kind. */
static int scarcest(const struct packing *packing, const struct kind *kind, int64_t most_on_one)
{
    int64_t least = INT64_MAX;
    int found = 1;

    for (int d = 1; d < packing->dimensions; d++) {
        int64_t room = 0;

        for (uint32_t n = 0; kind->need[d] > 0 && n < packing->offers->count; n++)
            room += MIN(fit_count_on(packing, &packing->offers->nodes[n], d, kind->need[d]),
                        most_on_one);
        if (kind->need[d] > 0 && room < least) {
            least = room;
            found = d;
        }
    }
    return found;
}

static int tightest(const struct packing *packing)
{
    int found = 1;

    for (int d = 2; d < packing->dimensions; d++) {
        if ((double)packing->demand[d] * (double)packing->supply[found] >
            (double)packing->demand[found] * (double)packing->supply[d])
            found = d;
    }
    return found;
}

static int64_t largest_offer(const struct packing *packing, int dimension)
{
    int64_t largest = 0;

    for (uint32_t n = 0; n < packing->offers->count; n++)
        largest = MAX(largest, packing_offered(packing, &packing->offers->nodes[n], dimension));
    return largest;
}

static int check_dimension(const struct packing *packing, int d, struct error *why)
{
    const char *name = name_of(packing, d);
    int64_t largest = largest_offer(packing, d);

    if (packing->demand[d] > 0 && packing->supply[d] == 0 && resource_name_prefix(name))
        return error_set(why,
                         "%s is short: none is on offer; for a type of GPU, leave it out and give "
                         "the job --gres=gpu:TYPE:N",
                         name);
    if (packing->demand[d] > 0 && resources_find(&packing->offers->resources, name) < 0)
        return error_set(
            why,
            "%s is short: there is no such resource; besides cpu, mem and gpu, a job has "
            "only those of its --mesh-resources",
            name);
    if (packing->demand[d] > packing->supply[d])
        return error_set(why, "%s is short: the bundles need %s, with %s on offer%s", name,
                         amount_in(packing, d, packing->demand[d]).text,
                         packing->supply[d] ? amount_in(packing, d, packing->supply[d]).text
                                            : "none",
                         packing->supply[d] ? amount_qualifier(packing, d) : "");
    if (packing->request->strategy == STRATEGY_STRICT_PACK && packing->demand[d] > largest)
        return error_set(why,
                         "%s is short: strict-pack needs %s on one node, and none has over %s%s",
                         name, amount_in(packing, d, packing->demand[d]).text,
                         amount_in(packing, d, largest).text, amount_qualifier(packing, d));
    for (uint32_t k = 0; k < packing->kind_count; k++) {
        const struct kind *kind = &packing->kinds[k];

        if (kind->need[d] > largest)
            return error_set(why, "%s is short: bundle %u needs %s, and no node has over %s%s",
                             name, kind->group->first, amount_in(packing, d, kind->need[d]).text,
                             amount_in(packing, d, largest).text, amount_qualifier(packing, d));
    }
    return 0;
}

/* How many items need at least as much as `kind`, of everything. */
static int64_t count_no_smaller(struct packing *packing, const struct kind *kind)
{
    int64_t count = 0;

    for (uint32_t k = 0; k < packing->kind_count; k++) {
        int d = 1;

        while (d < packing->dimensions && packing->kinds[k].need[d] >= kind->need[d])
            d++;
        count += d == packing->dimensions ? packing->kinds[k].count : 0;
    }
    packing->budget.spent += packing->kind_count;
    return count;
}

static int check_kind(struct packing *packing, uint32_t k, struct error *why)
{
    const struct kind *kind = &packing->kinds[k];
    bool one_each = packing->request->strategy == STRATEGY_STRICT_SPREAD;
    int64_t most_on_one = one_each ? 1 : BUNDLES_MAX;
    int64_t wanted = count_no_smaller(packing, kind);
    struct text amounts = {0};
    int64_t room = 0;

    for (uint32_t b = 0; b < packing->bin_count; b++)
        room += MIN(packing->bins[b].slots[k], most_on_one);
    if (room >= wanted)
        return 0;

    const char *name = name_of(packing, scarcest(packing, kind, most_on_one));

    bundle_list_describe_group(packing->request, kind->group, &packing->offers->resources,
                               &amounts);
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

bool packing_is_infeasible(struct packing *packing, struct error *why)
{
    int64_t open_nodes = packing->supply[0] / packing->item_count;

    for (int d = 1; d < packing->dimensions; d++) {
        if (check_dimension(packing, d, why) < 0)
            return true;
    }
    if (packing->request->strategy == STRATEGY_STRICT_SPREAD && packing->item_count > open_nodes) {
        error_set(why, "nodes are short: strict-spread needs %u, with %" PRId64 " on offer",
                  packing->item_count, open_nodes);
        return true;
    }
    for (uint32_t k = 0; k < packing->bounded_kinds; k++) {
        if (check_kind(packing, k, why) < 0)
            return true;
    }
    return false;
}

void packing_explain_failure(const struct packing *packing, enum fit fit, struct error *why)
{
    enum strategy strategy = packing->request->strategy;
    int d = tightest(packing);
    const struct kind *kind = packing->kinds;

    if (fit == FIT_NO && strategy == STRATEGY_STRICT_SPREAD) {
        while (kind->left == 0)
            kind++;
        error_set(why, "%s is short: only %u of the %u bundles can have a node each",
                  name_of(packing, scarcest(packing, kind, 1)), packing->used, packing->item_count);
    } else if (fit == FIT_NO && strategy == STRATEGY_STRICT_PACK) {
        error_set(why, "%s is short: no one node holds all the bundles, as strict-pack needs",
                  name_of(packing, d));
    } else if (fit == FIT_NO) {
        error_set(why,
                  "%s is short: the bundles need %s of the %s on offer, but do not fit into the %s",
                  name_of(packing, d), amount_in(packing, d, packing->demand[d]).text,
                  amount_in(packing, d, packing->supply[d]).text,
                  packing->resource[d] == RESOURCE_GPU ? "nodes and their devices" : "nodes");
    } else {
        error_set(why,
                  "the search found no placement within its budget: %s is tight, with %s needed "
                  "and %s on offer",
                  name_of(packing, d), amount_in(packing, d, packing->demand[d]).text,
                  amount_in(packing, d, packing->supply[d]).text);
    }
}

static int descending(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)right, *(const int64_t *)left);
}

/* How many of the largest `amounts`, one for each bin, add up to `wanted`. */
static uint32_t bins_for(struct packing *packing, int64_t *amounts, int64_t wanted)
{
    uint32_t count = 0;

    qsort(amounts, packing->bin_count, sizeof(*amounts), descending);
    while (wanted > 0 && count < packing->bin_count)
        wanted -= amounts[count++];
    packing->budget.spent += 8 * (int64_t)packing->bin_count;
    return count;
}

uint32_t packing_min_bins(struct packing *packing)
{
    int64_t *amounts = calloc(packing->bin_count, sizeof(*amounts));
    uint32_t fewest = 1;

    for (int d = 0; amounts && d < packing->dimensions; d++) {
        for (uint32_t b = 0; b < packing->bin_count; b++)
            amounts[b] = packing->bins[b].capacity[d];

        uint32_t count = bins_for(packing, amounts, packing->demand[d]);

        fewest = MAX(fewest, count);
    }
    for (uint32_t k = 0; amounts && k < packing->bounded_kinds; k++) {
        for (uint32_t b = 0; b < packing->bin_count; b++)
            amounts[b] = packing->bins[b].slots[k];

        uint32_t count = bins_for(packing, amounts, count_no_smaller(packing, &packing->kinds[k]));

        fewest = MAX(fewest, count);
    }
    free(amounts);
    return fewest;
}
