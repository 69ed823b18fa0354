/* SPDX-License-Identifier: MIT */
#include "common/bundles/footprint.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/scheduler/totals.h"

/* How many node sizes are tried, and the placement search's budget for each. */
#define SIZES_MAX 64
#define STEPS_PER_SIZE (PLACEMENT_STEPS / 8)

struct node_sizes {
    struct offer of[SIZES_MAX];
    int count;
};

struct load {
    int64_t cpu;
    int64_t mem;
    uint64_t gpus;
};

static void add_size(struct node_sizes *sizes, const struct offer *offer)
{
    for (int i = 0; i < sizes->count; i++) {
        if (memcmp(sizes->of[i].amounts, offer->amounts, sizeof(offer->amounts)) == 0)
            return;
    }
    if (sizes->count < SIZES_MAX)
        sizes->of[sizes->count++] = *offer;
}

/* The size of each kind of node, and the minimum of each pair of sizes. */
static void list_sizes(struct node_sizes *sizes, const struct offers *cluster)
{
    for (uint32_t n = 0; n < cluster->count; n++) {
        if (!cluster->nodes[n].closed)
            add_size(sizes, &cluster->nodes[n]);
    }
    for (int i = 1; i < sizes->count; i++) {
        for (int j = 0; j < i; j++) {
            struct offer common = sizes->of[i];

            for (int r = 0; r < RESOURCES_MAX; r++)
                common.amounts[r] = MIN(common.amounts[r], sizes->of[j].amounts[r]);
            offer_set_gpus(&common, common.amounts[RESOURCE_GPU]);
            add_size(sizes, &common);
        }
    }
}

static uint32_t count_nodes_at_least(const struct offers *cluster, const struct offer *size)
{
    uint32_t count = 0;

    for (const struct offer *node = cluster->nodes; node < cluster->nodes + cluster->count;
         node++) {
        bool large = !node->closed;

        for (int r = 0; r < RESOURCES_MAX; r++)
            large = large && node->amounts[r] >= size->amounts[r];
        count += large;
    }
    return count;
}

static bool place_on_copies(const struct bundle_list *bundles, const struct offers *cluster,
                            const struct offer *size, uint32_t count, struct placement *placement)
{
    struct offers copies = {
        .resources = cluster->resources, .nodes = calloc(count + 1, sizeof(*size)), .count = count};
    struct error why;

    for (uint32_t n = 0; copies.nodes && n < count; n++)
        copies.nodes[n] = *size;

    bool placed = copies.nodes &&
                  placement_find(bundles, &copies, STEPS_PER_SIZE, placement, &why) == FIT_YES;

    offers_clear(&copies);
    return placed;
}

/* Sets each amount to the most that the placement uses on any of its `count` nodes. */
static bool set_amounts(const struct bundle_list *bundles, const struct placement *placement,
                        uint32_t count, int64_t mem_per_cpu, struct footprint *footprint)
{
    struct load *loads = calloc(count, sizeof(*loads));
    bool has_mem = bundle_list_total(bundles, RESOURCE_MEM) > 0;

    if (!loads)
        return false;
    footprint->cpus = 1;
    for (uint32_t b = 0; b < bundles->bundle_count; b++) {
        const int64_t *amounts = bundle_list_group(bundles, b)->amounts;
        struct load *load = &loads[placement->locations[b].node];

        load->cpu += amounts[RESOURCE_CPU];
        load->mem += amounts[RESOURCE_MEM];
        if (has_mem && !amounts[RESOURCE_MEM])
            load->mem += amounts[RESOURCE_CPU] * mem_per_cpu;
        load->gpus |= placement->locations[b].gpus;
        footprint->cpus = MAX(footprint->cpus, totals_round_up(load->cpu));
        footprint->mem = MAX(footprint->mem, totals_round_up(load->mem));
        footprint->gpus = MAX(footprint->gpus, __builtin_popcountll(load->gpus));
    }
    free(loads);
    return true;
}

static bool fit_size(const struct bundle_list *bundles, const struct offers *cluster,
                     const struct offer *size, const struct footprint_limits *limits,
                     struct footprint *footprint)
{
    uint32_t available = MIN(count_nodes_at_least(cluster, size), limits->max_nodes);
    struct placement placement = {0};
    struct placement balanced = {0};
    struct bundle_list spread = *bundles;

    if (available < MAX(limits->nodes, 1) + limits->spares)
        return false;

    uint32_t count =
        limits->nodes ? limits->nodes : MIN(available - limits->spares, bundles->bundle_count);

    if (!place_on_copies(bundles, cluster, size, count, &placement))
        return false;
    *footprint = (struct footprint){.nodes = limits->nodes ? limits->nodes : placement.nodes_used};
    /* Every node is allocated as much as the fullest needs, so balance the bundles across them. */
    spread.strategy = STRATEGY_SPREAD;

    bool is_balanced = bundles->strategy == STRATEGY_PACK &&
                       place_on_copies(&spread, cluster, size, footprint->nodes, &balanced);
    bool measured = set_amounts(bundles, is_balanced ? &balanced : &placement, count,
                                limits->mem_per_cpu, footprint);

    footprint->mem = MIN(footprint->mem, size->amounts[RESOURCE_MEM] / AMOUNT_ONE);
    placement_clear(&placement);
    placement_clear(&balanced);
    return measured;
}

static bool is_better(const struct footprint *a, const struct footprint *b, enum strategy strategy)
{
    if (a->nodes != b->nodes)
        return strategy == STRATEGY_SPREAD ? a->nodes > b->nodes : a->nodes < b->nodes;
    if (a->gpus != b->gpus)
        return a->gpus < b->gpus;
    return a->cpus != b->cpus ? a->cpus < b->cpus : a->mem < b->mem;
}

bool footprint_find(const struct bundle_list *bundles, const struct offers *cluster,
                    const struct footprint_limits *limits, struct footprint *footprint)
{
    struct node_sizes sizes = {0};
    bool found = false;

    list_sizes(&sizes, cluster);
    for (int i = 0; i < sizes.count; i++) {
        struct footprint candidate;

        if (fit_size(bundles, cluster, &sizes.of[i], limits, &candidate) &&
            (!found || is_better(&candidate, footprint, bundles->strategy))) {
            *footprint = candidate;
            found = true;
        }
    }
    return found;
}
