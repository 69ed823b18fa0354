/* SPDX-License-Identifier: MIT */
#include "common/pool/packing.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static int64_t whole_part(int64_t amount)
{
    return amount - amount % AMOUNT_ONE;
}

int64_t packing_offered(const struct packing *packing, const struct offer *offer, int dimension)
{
    int resource = packing->resource[dimension];

    if (offer->closed)
        return 0;
    if (dimension == 0)
        return packing->item_count;
    if (dimension == packing->whole_cpus)
        return whole_part(MAX(offer->amounts[RESOURCE_CPU] - offer->cpu_scraps, 0));
    if (resource == RESOURCE_GPU && packing->sizes.count == 1) {
        int64_t untouched = 0;

        for (uint32_t d = 0; d < offer->gpu_count; d++)
            untouched += whole_part(offer->gpus[d]);
        return untouched;
    }
    if (resource >= RESOURCE_CUSTOM)
        resource = resources_find(&packing->offers->resources,
                                  resources_name(&packing->request->resources, resource));
    return resource < 0 ? 0 : MAX(offer->amounts[resource], 0);
}

static void list_dimensions(struct packing *packing)
{
    const struct offers *offers = packing->offers;
    bool scraps = false;

    packing->dimensions = 1;
    for (int r = 0; r < resources_count(&packing->request->resources); r++) {
        if (bundle_list_total(packing->request, r) > 0)
            packing->resource[packing->dimensions++] = r;
    }
    for (uint32_t n = 0; n < offers->count; n++)
        scraps |= offers->nodes[n].cpu_scraps > 0;
    if (scraps && packing->resource[1] == RESOURCE_CPU) {
        packing->whole_cpus = packing->dimensions++;
        packing->resource[packing->whole_cpus] = RESOURCE_CPU;
    }
    for (uint32_t n = 0; n < offers->count; n++) {
        for (int d = 0; d < packing->dimensions; d++) {
            int64_t offered = packing_offered(packing, &offers->nodes[n], d);

            packing->supply[d] += offered;
            packing->suppliers[d] += offered > 0;
        }
    }
}

static struct kind kind_of(const struct packing *packing, const struct bundle_group *group)
{
    struct kind kind = {
        .need = {1}, .group = group, .count = group->count, .usable_nodes = OFFERS_MAX};

    for (int d = 1; d < packing->dimensions; d++) {
        int64_t amount = group->amounts[packing->resource[d]];

        kind.need[d] = d == packing->whole_cpus ? whole_part(amount) : amount;
        kind.usable_nodes =
            kind.need[d] > 0 ? MIN(kind.usable_nodes, packing->suppliers[d]) : kind.usable_nodes;
        kind.weight = MAX(kind.weight, (double)kind.need[d] / (double)(packing->supply[d] + 1));
    }
    kind.pieces = gpu_sizes_pieces(&packing->sizes, group->amounts[RESOURCE_GPU], &kind.size);
    return kind;
}

static int by_difficulty(const void *left, const void *right)
{
    const struct kind *a = left;
    const struct kind *b = right;
    int order = a->usable_nodes != b->usable_nodes ? COMPARE(a->usable_nodes, b->usable_nodes)
                                                   : COMPARE(b->weight, a->weight);

    for (int d = 1; order == 0 && d < DIMENSIONS_MAX; d++)
        order = COMPARE(b->need[d], a->need[d]);
    return order ? order : COMPARE(a->group, b->group);
}

/* Makes a kind of each group, and then merges equal kinds. */
static void list_kinds(struct packing *packing)
{
    const struct bundle_list *request = packing->request;
    struct kind *kinds = packing->kinds;
    uint32_t groups = request->group_count - request->empty_head;
    uint32_t items = 0;

    for (uint32_t g = 0; g < groups; g++)
        kinds[g] = kind_of(packing, &request->groups[g + request->empty_head]);
    qsort(kinds, groups, sizeof(*kinds), by_difficulty);
    for (uint32_t g = 0; g < groups; g++) {
        struct kind next = kinds[g];

        next.first = items;
        packing->first_items[next.group - request->groups] = items;
        items += next.count;
        for (int d = 0; d < packing->dimensions; d++)
            packing->demand[d] += next.count * next.need[d];
        if (g > 0 && memcmp(kinds[packing->kind_count - 1].need, next.need, sizeof(next.need)) == 0)
            kinds[packing->kind_count - 1].count += next.count;
        else
            kinds[packing->kind_count++] = next;
    }
    packing->bounded_kinds = MIN(packing->kind_count, BOUNDED_KINDS_MAX);
    packing->budget.spent += 64 * (int64_t)groups;
}

/* Limits a bin's capacity to what the request could use. That tightens every bound, and makes nodes
 * equal that differ only in resources that do not matter. */
static void measure(struct packing *packing, struct bin *bin)
{
    int64_t usable[DIMENSIONS_MAX] = {0};

    for (int d = 0; d < packing->dimensions; d++)
        bin->free[d] = packing_offered(packing, bin->offer, d);
    for (uint32_t k = 0; k < packing->bounded_kinds; k++) {
        const struct kind *kind = &packing->kinds[k];

        bin->slots[k] = packing_fit_count(packing, bin, kind, packing->item_count);
        for (int d = 0; d < packing->dimensions; d++)
            usable[d] += MIN(bin->slots[k], kind->count) * kind->need[d];
    }
    for (int d = 0; d < packing->dimensions; d++) {
        bool all_bounded = packing->bounded_kinds == packing->kind_count;

        bin->capacity[d] = MIN(bin->free[d], all_bounded ? usable[d] : packing->demand[d]);
        if (d > 0 && packing->demand[d] > 0) {
            double supply = (double)packing->supply[d] + 1;

            bin->score += (double)packing->demand[d] / supply * (double)bin->capacity[d] / supply;
        }
    }
    packing->budget.spent += 16 + packing->bounded_kinds * packing->dimensions;
}

/* Among bins with equal scores, prefer fewer GPUs if the request needs none. Then `pack` takes the
 * fullest node, to keep large free blocks intact, and `spread` takes the emptiest. */
static int by_usefulness(const void *left, const void *right, void *arg)
{
    static const int resources[] = {RESOURCE_GPU, RESOURCE_CPU, RESOURCE_MEM};
    const struct packing *packing = arg;
    const struct bin *a = left;
    const struct bin *b = right;
    enum strategy strategy = packing->request->strategy;
    bool spreads = strategy == STRATEGY_SPREAD || strategy == STRATEGY_STRICT_SPREAD;
    int order = COMPARE(b->score, a->score);

    for (size_t i = 0; order == 0 && i < sizeof(resources) / sizeof(*resources); i++) {
        order = COMPARE(a->offer->amounts[resources[i]], b->offer->amounts[resources[i]]);
        if (spreads && (resources[i] != RESOURCE_GPU || packing->wants_gpus))
            order = -order;
    }
    return order ? order : COMPARE(a->offer, b->offer);
}

static int list_bins(struct packing *packing)
{
    const struct offers *offers = packing->offers;
    size_t stride = (size_t)packing->sizes.count + packing->bounded_kinds;

    packing->bins = calloc(offers->count + 1, sizeof(*packing->bins));
    packing->counters = calloc(offers->count + 1, stride * sizeof(*packing->counters));
    if (!packing->bins || !packing->counters)
        return -1;
    for (uint32_t n = 0; n < offers->count; n++) {
        struct bin *bin = &packing->bins[packing->bin_count];

        *bin = (struct bin){.offer = &offers->nodes[n], .pieces = &packing->counters[n * stride]};
        bin->slots = bin->pieces + packing->sizes.count;
        measure(packing, bin);
        packing->bin_count += bin->capacity[0] > 0;
    }
    qsort_r(packing->bins, packing->bin_count, sizeof(*packing->bins), by_usefulness, packing);
    return 0;
}

int packing_init(struct packing *packing, const struct bundle_list *request,
                 const struct offers *offers, int64_t budget)
{
    *packing = (struct packing){
        .request = request,
        .offers = offers,
        .wants_gpus = bundle_list_total(request, RESOURCE_GPU) > 0,
        .item_count = request->bundle_count - request->empty_head,
        .budget.limit = budget,
    };
    packing->kinds = calloc(request->group_count, sizeof(*packing->kinds));
    packing->first_items = calloc(request->group_count, sizeof(*packing->first_items));
    packing->item_bins = calloc(packing->item_count, sizeof(*packing->item_bins));
    if (!packing->kinds || !packing->first_items || !packing->item_bins)
        return -1;
    gpu_sizes_init(&packing->sizes, request);
    list_dimensions(packing);
    list_kinds(packing);
    return list_bins(packing);
}

void packing_clear(struct packing *packing)
{
    free(packing->kinds);
    free(packing->first_items);
    free(packing->bins);
    free(packing->counters);
    free(packing->item_bins);
}

void packing_reset(struct packing *packing, uint32_t max_load)
{
    for (uint32_t b = 0; b < packing->bin_count; b++) {
        struct bin *bin = &packing->bins[b];

        memcpy(bin->free, bin->capacity, sizeof(bin->free));
        memset(bin->pieces, 0, (size_t)packing->sizes.count * sizeof(*bin->pieces));
        bin->free[0] = MIN(bin->capacity[0], max_load);
        bin->load = 0;
    }
    for (uint32_t k = 0; k < packing->kind_count; k++)
        packing->kinds[k].left = packing->kinds[k].count;
    packing->left = packing->item_count;
    packing->used = 0;
    packing->budget.spent += 4 * (int64_t)packing->bin_count + packing->kind_count;
}

static bool fits_on_devices(struct packing *packing, struct bin *bin, const struct kind *kind,
                            uint32_t count)
{
    bin->pieces[kind->size] += count * kind->pieces;

    bool held = gpu_pieces_fit(bin->offer, &packing->sizes, bin->pieces, &packing->budget, NULL);

    bin->pieces[kind->size] -= count * kind->pieces;
    return held;
}

uint32_t packing_fit_count(struct packing *packing, struct bin *bin, const struct kind *kind,
                           uint32_t most)
{
    uint32_t fits = 0;

    packing->budget.spent++;
    if (!packing_covers(packing, bin->free, kind))
        return 0;
    for (int d = 0; d < packing->dimensions; d++) {
        if (most * kind->need[d] > bin->free[d])
            most = (uint32_t)(bin->free[d] / kind->need[d]);
    }
    if (most == 0 || kind->pieces == 0 || packing->sizes.count == 1 ||
        fits_on_devices(packing, bin, kind, most))
        return most;
    while (most - fits > 1) {
        uint32_t middle = fits + (most - fits) / 2;

        if (fits_on_devices(packing, bin, kind, middle))
            fits = middle;
        else
            most = middle;
    }
    return fits;
}

void packing_adjust_load(struct packing *packing, struct bin *bin, const struct kind *kind,
                         int64_t count)
{
    packing->used -= bin->load > 0;
    for (int d = 0; d < packing->dimensions; d++)
        bin->free[d] -= count * kind->need[d];
    bin->pieces[kind->size] += (uint32_t)(count * kind->pieces);
    bin->load += (uint32_t)count;
    packing->used += bin->load > 0;
    packing->budget.spent += 2;
}

void packing_put(struct packing *packing, struct bin *bin, struct kind *kind, uint32_t count)
{
    uint32_t *item_bins = &packing->item_bins[kind->first + kind->count - kind->left];

    for (uint32_t i = 0; i < count; i++)
        item_bins[i] = (uint32_t)(bin - packing->bins);
    packing_adjust_load(packing, bin, kind, count);
    kind->left -= count;
    packing->left -= count;
    packing->budget.spent += count / 8;
}

void packing_remove(struct packing *packing, struct bin *bin, struct kind *kind, uint32_t count)
{
    packing_adjust_load(packing, bin, kind, -(int64_t)count);
    kind->left += count;
    packing->left += count;
}

uint32_t packing_max_load(const struct packing *packing)
{
    uint32_t max_load = 0;

    for (uint32_t b = 0; b < packing->bin_count; b++)
        max_load = MAX(max_load, packing->bins[b].load);
    return max_load;
}

bool packing_bins_alike(const struct packing *packing, const struct bin *a, const struct bin *b)
{
    return memcmp(a->capacity, b->capacity, sizeof(a->capacity)) == 0 &&
           (packing->sizes.count == 1 || offer_same_gpus(a->offer, b->offer));
}
