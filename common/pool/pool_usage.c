/* SPDX-License-Identifier: MIT */
#include "common/pool/pool_usage.h"

#include <stdlib.h>
#include <sys/param.h>

/* What is leased of one node. */
struct node_usage {
    int64_t amounts[RESOURCES_MAX];
    int32_t gpus[GPUS_MAX];
    int32_t *cpus;
    uint32_t cpu_count;
    bool changed; /* since its offer was computed */
};

struct pool_usage {
    const struct offers *total;
    struct offers free;
    struct node_usage *nodes;
};

struct pool_usage *pool_usage_create(const struct offers *total)
{
    struct pool_usage *usage = calloc(1, sizeof(*usage));

    if (!usage)
        return NULL;
    usage->total = total;
    usage->nodes = calloc(total->count + 1, sizeof(*usage->nodes));

    bool ready = usage->nodes && offers_copy(&usage->free, total) == 0;

    for (uint32_t n = 0; ready && n < total->count; n++) {
        struct node_usage *used = &usage->nodes[n];

        used->cpu_count = (uint32_t)(total->nodes[n].amounts[RESOURCE_CPU] / AMOUNT_ONE);
        used->cpus = calloc(used->cpu_count + 1, sizeof(*used->cpus));
        used->changed = true;
        ready = used->cpus;
    }
    if (!ready)
        pool_usage_destroy(usage);
    return ready ? usage : NULL;
}

void pool_usage_destroy(struct pool_usage *usage)
{
    if (!usage)
        return;
    for (uint32_t n = 0; n < usage->free.count; n++)
        free(usage->nodes[n].cpus);
    free(usage->nodes);
    offers_clear(&usage->free);
    free(usage);
}

static void compute_offer(struct offer *offer, const struct offer *total,
                          const struct node_usage *used)
{
    for (int r = 0; r < RESOURCES_MAX; r++)
        offer->amounts[r] = MAX(total->amounts[r] - used->amounts[r], 0);
    offer->amounts[RESOURCE_CPU] = offer->amounts[RESOURCE_GPU] = offer->cpu_scraps = 0;
    for (uint32_t c = 0; c < used->cpu_count; c++) {
        int64_t left = MAX(AMOUNT_ONE - used->cpus[c], 0);

        offer->amounts[RESOURCE_CPU] += left;
        offer->cpu_scraps += left < AMOUNT_ONE ? left : 0;
    }
    for (uint32_t d = 0; d < total->gpu_count; d++) {
        offer->gpus[d] = (uint16_t)MAX(total->gpus[d] - used->gpus[d], 0);
        offer->amounts[RESOURCE_GPU] += offer->gpus[d];
    }
}

const struct offers *pool_usage_offers(struct pool_usage *usage, const bool *excluded)
{
    for (uint32_t n = 0; n < usage->free.count; n++) {
        if (usage->nodes[n].changed)
            compute_offer(&usage->free.nodes[n], &usage->total->nodes[n], &usage->nodes[n]);
        usage->nodes[n].changed = false;
        usage->free.nodes[n].closed = usage->total->nodes[n].closed || (excluded && excluded[n]);
    }
    return &usage->free;
}

void pool_usage_add(struct pool_usage *usage, const struct bundle_list *request,
                    const struct bundle_alloc *allocs, int sign)
{
    int in_pool[RESOURCES_MAX];
    int resources = resources_count(&request->resources);

    for (int r = 0; r < resources; r++)
        in_pool[r] =
            resources_find(&usage->total->resources, resources_name(&request->resources, r));
    for (uint32_t b = 0; b < request->bundle_count; b++) {
        const struct bundle_group *group = bundle_list_group(request, b);
        const struct bundle_alloc *alloc = &allocs[b];
        struct node_usage *used = &usage->nodes[alloc->location.node];
        int32_t piece = (int32_t)MIN(group->amounts[RESOURCE_GPU], AMOUNT_ONE);

        for (int r = 0; r < resources; r++)
            used->amounts[in_pool[r]] += sign * group->amounts[r];
        for (uint64_t gpus = alloc->location.gpus; gpus; gpus &= gpus - 1)
            used->gpus[__builtin_ctzll(gpus)] += sign * piece;
        for (uint32_t s = 0; s < alloc->share_count; s++)
            used->cpus[alloc->shares[s].cpu] += sign * alloc->shares[s].amount;
        used->changed = true;
    }
}

static bool add_share(struct bundle_alloc *alloc, struct node_usage *used, uint32_t cpu,
                      int64_t amount)
{
    struct cpu_share *shares = reallocarray(alloc->shares, alloc->share_count + 1, sizeof(*shares));

    if (!shares)
        return false;
    shares[alloc->share_count++] = (struct cpu_share){cpu, (uint16_t)amount};
    alloc->shares = shares;
    used->cpus[cpu] += (int32_t)amount;
    return true;
}

static bool take_whole_cpus(struct bundle_alloc *alloc, struct node_usage *used, int64_t count)
{
    for (uint32_t c = 0; c < used->cpu_count && alloc->share_count < count; c++) {
        if (used->cpus[c] == 0 && !add_share(alloc, used, c, AMOUNT_ONE))
            return false;
    }
    return true;
}

/* Prefers a partly used CPU with enough left, then any partly used CPU, then an unused one. */
static uint32_t choose_cpu_for_fraction(const struct node_usage *used, int64_t amount)
{
    uint32_t chosen = 0;
    int64_t best = INT64_MAX;

    for (uint32_t c = 0; c < used->cpu_count; c++) {
        int64_t left = AMOUNT_ONE - used->cpus[c];
        int64_t cost = left >= amount && left < AMOUNT_ONE ? left : AMOUNT_ONE + left;

        if (left > 0 && cost < best) {
            best = cost;
            chosen = c;
        }
    }
    return chosen;
}

static bool take_fraction(struct bundle_alloc *alloc, struct node_usage *used, int64_t amount)
{
    while (amount > 0) {
        uint32_t cpu = choose_cpu_for_fraction(used, amount);
        int64_t part = MIN(amount, AMOUNT_ONE - used->cpus[cpu]);

        if (part <= 0 || !add_share(alloc, used, cpu, part))
            return false;
        amount -= part;
    }
    return true;
}

/* Does not change the usage. Whole CPUs are chosen first, so that fractions cannot split them. */
static bool choose_cpus(struct pool_usage *usage, const struct bundle_list *request,
                        struct bundle_alloc *allocs)
{
    bool chosen = true;

    for (uint32_t b = 0; chosen && b < request->bundle_count; b++)
        chosen = take_whole_cpus(&allocs[b], &usage->nodes[allocs[b].location.node],
                                 bundle_list_group(request, b)->amounts[RESOURCE_CPU] / AMOUNT_ONE);
    for (uint32_t b = 0; chosen && b < request->bundle_count; b++)
        chosen = take_fraction(&allocs[b], &usage->nodes[allocs[b].location.node],
                               bundle_list_group(request, b)->amounts[RESOURCE_CPU] % AMOUNT_ONE);
    for (const struct bundle_alloc *alloc = allocs; alloc < allocs + request->bundle_count;
         alloc++) {
        for (uint32_t s = 0; s < alloc->share_count; s++)
            usage->nodes[alloc->location.node].cpus[alloc->shares[s].cpu] -=
                alloc->shares[s].amount;
    }
    return chosen;
}

struct bundle_alloc *pool_usage_allocate(struct pool_usage *usage,
                                         const struct bundle_list *request,
                                         const struct location *locations)
{
    struct bundle_alloc *allocs = calloc(request->bundle_count, sizeof(*allocs));

    if (!allocs)
        return NULL;
    for (uint32_t b = 0; b < request->bundle_count; b++)
        allocs[b].location = locations[b];
    if (!choose_cpus(usage, request, allocs)) {
        bundle_allocs_free(allocs, request->bundle_count);
        return NULL;
    }
    pool_usage_add(usage, request, allocs, 1);
    return allocs;
}

void bundle_allocs_free(struct bundle_alloc *allocs, uint32_t count)
{
    for (uint32_t b = 0; allocs && b < count; b++)
        free(allocs[b].shares);
    free(allocs);
}
