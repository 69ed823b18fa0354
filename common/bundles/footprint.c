/* SPDX-License-Identifier: MIT */
#include "common/bundles/footprint.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/scheduler/totals.h"

/* The sizes of node that are tried, and the work that each may cost. */
#define MODELS_MAX 64
#define MODEL_STEPS (PLACEMENT_STEPS / 8)

struct models {
    struct offer of[MODELS_MAX];
    int count;
};

struct load {
    int64_t cpu;
    int64_t mem;
    uint64_t gpus;
};

static void add_model(struct models *models, const struct offer *offer)
{
    for (int i = 0; i < models->count; i++) {
        if (memcmp(models->of[i].amounts, offer->amounts, sizeof(offer->amounts)) == 0)
            return;
    }
    if (models->count < MODELS_MAX)
        models->of[models->count++] = *offer;
}

/* Each kind of node, and what any two kinds have in common. */
static void list_models(struct models *models, const struct offers *cluster)
{
    for (uint32_t n = 0; n < cluster->count; n++) {
        if (!cluster->nodes[n].closed)
            add_model(models, &cluster->nodes[n]);
    }
    for (int i = 1; i < models->count; i++) {
        for (int j = 0; j < i; j++) {
            struct offer common = models->of[i];

            for (int r = 0; r < RESOURCES_MAX; r++)
                common.amounts[r] = MIN(common.amounts[r], models->of[j].amounts[r]);
            offer_set_gpus(&common, common.amounts[RESOURCE_GPU]);
            add_model(models, &common);
        }
    }
}

static uint32_t count_as_large(const struct offers *cluster, const struct offer *model)
{
    uint32_t count = 0;

    for (const struct offer *node = cluster->nodes; node < cluster->nodes + cluster->count;
         node++) {
        bool large = !node->closed;

        for (int r = 0; r < RESOURCES_MAX; r++)
            large = large && node->amounts[r] >= model->amounts[r];
        count += large;
    }
    return count;
}

static bool place_on_copies(const struct request *request, const struct offers *cluster,
                            const struct offer *model, uint32_t count, struct placement *placement)
{
    struct offers copies = {.resources = cluster->resources,
                            .nodes = calloc(count + 1, sizeof(*model)),
                            .count = count};
    struct error why;

    for (uint32_t n = 0; copies.nodes && n < count; n++)
        copies.nodes[n] = *model;

    bool placed =
        copies.nodes && placement_find(request, &copies, MODEL_STEPS, placement, &why) == FIT_YES;

    offers_clear(&copies);
    return placed;
}

/* Fills in the amounts, which are the most that the placement takes of any of `count` nodes. */
static bool measure(const struct request *request, const struct placement *placement,
                    uint32_t count, int64_t mem_per_cpu, struct footprint *footprint)
{
    struct load *loads = calloc(count, sizeof(*loads));
    bool has_mem = request_total(request, RESOURCE_MEM) > 0;

    if (!loads)
        return false;
    footprint->cpus = 1;
    for (uint32_t b = 0; b < request->bundle_count; b++) {
        const int64_t *amounts = request_group(request, b)->amounts;
        struct load *load = &loads[placement->spots[b].node];

        load->cpu += amounts[RESOURCE_CPU];
        load->mem += amounts[RESOURCE_MEM];
        if (has_mem && !amounts[RESOURCE_MEM])
            load->mem += amounts[RESOURCE_CPU] * mem_per_cpu;
        load->gpus |= placement->spots[b].gpus;
        footprint->cpus = MAX(footprint->cpus, totals_whole(load->cpu));
        footprint->mem = MAX(footprint->mem, totals_whole(load->mem));
        footprint->gpus = MAX(footprint->gpus, __builtin_popcountll(load->gpus));
    }
    free(loads);
    return true;
}

static bool fit_model(const struct request *request, const struct offers *cluster,
                      const struct offer *model, const struct footprint_terms *terms,
                      struct footprint *footprint)
{
    uint32_t available = MIN(count_as_large(cluster, model), terms->most_nodes);
    struct placement placement = {0};
    struct placement level = {0};
    struct request spread = *request;

    if (available < MAX(terms->nodes, 1) + terms->spares)
        return false;

    uint32_t count =
        terms->nodes ? terms->nodes : MIN(available - terms->spares, request->bundle_count);

    if (!place_on_copies(request, cluster, model, count, &placement))
        return false;
    *footprint = (struct footprint){.nodes = terms->nodes ? terms->nodes : placement.nodes_used};
    /* Every node is charged for as much as the fullest, so they had better be alike. */
    spread.strategy = STRATEGY_SPREAD;

    bool levelled = request->strategy == STRATEGY_PACK &&
                    place_on_copies(&spread, cluster, model, footprint->nodes, &level);
    bool measured =
        measure(request, levelled ? &level : &placement, count, terms->mem_per_cpu, footprint);

    footprint->mem = MIN(footprint->mem, model->amounts[RESOURCE_MEM] / AMOUNT_ONE);
    placement_clear(&placement);
    placement_clear(&level);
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

bool footprint_find(const struct request *request, const struct offers *cluster,
                    const struct footprint_terms *terms, struct footprint *footprint)
{
    struct models models = {0};
    bool found = false;

    list_models(&models, cluster);
    for (int i = 0; i < models.count; i++) {
        struct footprint candidate;

        if (fit_model(request, cluster, &models.of[i], terms, &candidate) &&
            (!found || is_better(&candidate, footprint, request->strategy))) {
            *footprint = candidate;
            found = true;
        }
    }
    return found;
}
