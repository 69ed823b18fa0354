/* SPDX-License-Identifier: MIT */
#include "common/pool/problem.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int64_t whole_part(int64_t amount)
{
    return amount - amount % AMOUNT_ONE;
}

int64_t problem_offered(const struct problem *problem, const struct offer *offer, int dimension)
{
    int resource = problem->resource[dimension];

    if (offer->closed)
        return 0;
    if (dimension == 0)
        return problem->item_count;
    if (dimension == problem->whole_cpus)
        return whole_part(MAX(offer->amounts[RESOURCE_CPU] - offer->cpu_scraps, 0));
    if (resource == RESOURCE_GPU && problem->sizes.count == 1) {
        int64_t untouched = 0;

        for (uint32_t d = 0; d < offer->gpu_count; d++)
            untouched += whole_part(offer->gpus[d]);
        return untouched;
    }
    if (resource >= RESOURCE_CUSTOM)
        resource = resources_find(&problem->offers->resources,
                                  resources_name(&problem->request->resources, resource));
    return resource < 0 ? 0 : MAX(offer->amounts[resource], 0);
}

static void list_dimensions(struct problem *problem)
{
    const struct offers *offers = problem->offers;
    bool scraps = false;

    problem->dimensions = 1;
    for (int r = 0; r < resources_count(&problem->request->resources); r++) {
        if (request_total(problem->request, r) > 0)
            problem->resource[problem->dimensions++] = r;
    }
    for (uint32_t n = 0; n < offers->count; n++)
        scraps |= offers->nodes[n].cpu_scraps > 0;
    if (scraps && problem->resource[1] == RESOURCE_CPU) {
        problem->whole_cpus = problem->dimensions++;
        problem->resource[problem->whole_cpus] = RESOURCE_CPU;
    }
    for (uint32_t n = 0; n < offers->count; n++) {
        for (int d = 0; d < problem->dimensions; d++) {
            int64_t offered = problem_offered(problem, &offers->nodes[n], d);

            problem->supply[d] += offered;
            problem->suppliers[d] += offered > 0;
        }
    }
}

static struct kind kind_of(const struct problem *problem, const struct group *group)
{
    struct kind kind = {.need = {1}, .group = group, .count = group->count, .reach = OFFERS_MAX};

    for (int d = 1; d < problem->dimensions; d++) {
        int64_t amount = group->amounts[problem->resource[d]];

        kind.need[d] = d == problem->whole_cpus ? whole_part(amount) : amount;
        kind.reach = kind.need[d] > 0 ? MIN(kind.reach, problem->suppliers[d]) : kind.reach;
        kind.weight = MAX(kind.weight, (double)kind.need[d] / (double)(problem->supply[d] + 1));
    }
    kind.pieces = sizes_cut(&problem->sizes, group->amounts[RESOURCE_GPU], &kind.size);
    return kind;
}

static int by_difficulty(const void *left, const void *right)
{
    const struct kind *a = left;
    const struct kind *b = right;
    int order = a->reach != b->reach ? COMPARE(a->reach, b->reach) : COMPARE(b->weight, a->weight);

    for (int d = 1; order == 0 && d < DIMENSIONS_MAX; d++)
        order = COMPARE(b->need[d], a->need[d]);
    return order ? order : COMPARE(a->group, b->group);
}

/* Makes a kind of each group, and then joins the equal ones. */
static void list_kinds(struct problem *problem)
{
    const struct request *request = problem->request;
    struct kind *kinds = problem->kinds;
    uint32_t groups = request->group_count - request->empty_head;
    uint32_t items = 0;

    for (uint32_t g = 0; g < groups; g++)
        kinds[g] = kind_of(problem, &request->groups[g + request->empty_head]);
    qsort(kinds, groups, sizeof(*kinds), by_difficulty);
    for (uint32_t g = 0; g < groups; g++) {
        struct kind next = kinds[g];

        next.first = items;
        problem->first_items[next.group - request->groups] = items;
        items += next.count;
        for (int d = 0; d < problem->dimensions; d++)
            problem->demand[d] += next.count * next.need[d];
        if (g > 0 && memcmp(kinds[problem->kind_count - 1].need, next.need, sizeof(next.need)) == 0)
            kinds[problem->kind_count - 1].count += next.count;
        else
            kinds[problem->kind_count++] = next;
    }
    problem->studied = MIN(problem->kind_count, KINDS_STUDIED);
    problem->budget.spent += 64 * (int64_t)groups;
}

/* Cuts a bin down to what the request could use of it. That sharpens every bound, and makes nodes
 * alike that differ only in what does not matter. */
static void measure(struct problem *problem, struct bin *bin)
{
    int64_t usable[DIMENSIONS_MAX] = {0};

    for (int d = 0; d < problem->dimensions; d++)
        bin->free[d] = problem_offered(problem, bin->offer, d);
    for (uint32_t k = 0; k < problem->studied; k++) {
        const struct kind *kind = &problem->kinds[k];

        bin->slots[k] = problem_room(problem, bin, kind, problem->item_count);
        for (int d = 0; d < problem->dimensions; d++)
            usable[d] += MIN(bin->slots[k], kind->count) * kind->need[d];
    }
    for (int d = 0; d < problem->dimensions; d++) {
        bool all_studied = problem->studied == problem->kind_count;

        bin->capacity[d] = MIN(bin->free[d], all_studied ? usable[d] : problem->demand[d]);
        if (d > 0 && problem->demand[d] > 0) {
            double supply = (double)problem->supply[d] + 1;

            bin->score += (double)problem->demand[d] / supply * (double)bin->capacity[d] / supply;
        }
    }
    problem->budget.spent += 16 + problem->studied * problem->dimensions;
}

/* Among bins that are as useful, GPUs that are not wanted are kept for those who do want them. Then
 * packing takes the fullest node, to keep large holes whole, and spreading the emptiest. */
static int by_use(const void *left, const void *right, void *arg)
{
    static const int resources[] = {RESOURCE_GPU, RESOURCE_CPU, RESOURCE_MEM};
    const struct problem *problem = arg;
    const struct bin *a = left;
    const struct bin *b = right;
    enum strategy strategy = problem->request->strategy;
    bool spreads = strategy == STRATEGY_SPREAD || strategy == STRATEGY_STRICT_SPREAD;
    int order = COMPARE(b->score, a->score);

    for (size_t i = 0; order == 0 && i < sizeof(resources) / sizeof(*resources); i++) {
        order = COMPARE(a->offer->amounts[resources[i]], b->offer->amounts[resources[i]]);
        if (spreads && (resources[i] != RESOURCE_GPU || problem->wants_gpus))
            order = -order;
    }
    return order ? order : COMPARE(a->offer, b->offer);
}

static int list_bins(struct problem *problem)
{
    const struct offers *offers = problem->offers;
    size_t stride = (size_t)problem->sizes.count + problem->studied;

    problem->bins = calloc(offers->count + 1, sizeof(*problem->bins));
    problem->counters = calloc(offers->count + 1, stride * sizeof(*problem->counters));
    if (!problem->bins || !problem->counters)
        return -1;
    for (uint32_t n = 0; n < offers->count; n++) {
        struct bin *bin = &problem->bins[problem->bin_count];

        *bin = (struct bin){.offer = &offers->nodes[n], .pieces = &problem->counters[n * stride]};
        bin->slots = bin->pieces + problem->sizes.count;
        measure(problem, bin);
        problem->bin_count += bin->capacity[0] > 0;
    }
    qsort_r(problem->bins, problem->bin_count, sizeof(*problem->bins), by_use, problem);
    return 0;
}

int problem_init(struct problem *problem, const struct request *request,
                 const struct offers *offers, int64_t budget)
{
    *problem = (struct problem){
        .request = request,
        .offers = offers,
        .wants_gpus = request_total(request, RESOURCE_GPU) > 0,
        .item_count = request->bundle_count - request->empty_head,
        .budget.limit = budget,
    };
    problem->kinds = calloc(request->group_count, sizeof(*problem->kinds));
    problem->first_items = calloc(request->group_count, sizeof(*problem->first_items));
    problem->homes = calloc(problem->item_count, sizeof(*problem->homes));
    if (!problem->kinds || !problem->first_items || !problem->homes)
        return -1;
    sizes_init(&problem->sizes, request);
    list_dimensions(problem);
    list_kinds(problem);
    return list_bins(problem);
}

void problem_clear(struct problem *problem)
{
    free(problem->kinds);
    free(problem->first_items);
    free(problem->bins);
    free(problem->counters);
    free(problem->homes);
}

void problem_reset(struct problem *problem, uint32_t peak)
{
    for (uint32_t b = 0; b < problem->bin_count; b++) {
        struct bin *bin = &problem->bins[b];

        memcpy(bin->free, bin->capacity, sizeof(bin->free));
        memset(bin->pieces, 0, (size_t)problem->sizes.count * sizeof(*bin->pieces));
        bin->free[0] = MIN(bin->capacity[0], peak);
        bin->load = 0;
    }
    for (uint32_t k = 0; k < problem->kind_count; k++)
        problem->kinds[k].left = problem->kinds[k].count;
    problem->left = problem->item_count;
    problem->used = 0;
    problem->budget.spent += 4 * (int64_t)problem->bin_count + problem->kind_count;
}

static bool devices_take(struct problem *problem, struct bin *bin, const struct kind *kind,
                         uint32_t count)
{
    bin->pieces[kind->size] += count * kind->pieces;

    bool held = devices_hold(bin->offer, &problem->sizes, bin->pieces, &problem->budget, NULL);

    bin->pieces[kind->size] -= count * kind->pieces;
    return held;
}

uint32_t problem_room(struct problem *problem, struct bin *bin, const struct kind *kind,
                      uint32_t most)
{
    uint32_t fits = 0;

    problem->budget.spent++;
    for (int d = 0; d < problem->dimensions; d++) {
        if (bin->free[d] < kind->need[d])
            return 0;
    }
    for (int d = 0; d < problem->dimensions; d++) {
        if (most * kind->need[d] > bin->free[d])
            most = (uint32_t)(bin->free[d] / kind->need[d]);
    }
    if (most == 0 || kind->pieces == 0 || problem->sizes.count == 1 ||
        devices_take(problem, bin, kind, most))
        return most;
    while (most - fits > 1) {
        uint32_t middle = fits + (most - fits) / 2;

        if (devices_take(problem, bin, kind, middle))
            fits = middle;
        else
            most = middle;
    }
    return fits;
}

void problem_charge(struct problem *problem, struct bin *bin, const struct kind *kind,
                    int64_t count)
{
    problem->used -= bin->load > 0;
    for (int d = 0; d < problem->dimensions; d++)
        bin->free[d] -= count * kind->need[d];
    bin->pieces[kind->size] += (uint32_t)(count * kind->pieces);
    bin->load += (uint32_t)count;
    problem->used += bin->load > 0;
    problem->budget.spent += 2;
}

void problem_put(struct problem *problem, struct bin *bin, struct kind *kind, uint32_t count)
{
    uint32_t *homes = &problem->homes[kind->first + kind->count - kind->left];

    for (uint32_t i = 0; i < count; i++)
        homes[i] = (uint32_t)(bin - problem->bins);
    problem_charge(problem, bin, kind, count);
    kind->left -= count;
    problem->left -= count;
    problem->budget.spent += count / 8;
}

void problem_take(struct problem *problem, struct bin *bin, struct kind *kind, uint32_t count)
{
    problem_charge(problem, bin, kind, -(int64_t)count);
    kind->left += count;
    problem->left += count;
}

uint32_t problem_peak(const struct problem *problem)
{
    uint32_t peak = 0;

    for (uint32_t b = 0; b < problem->bin_count; b++)
        peak = MAX(peak, problem->bins[b].load);
    return peak;
}

bool problem_bins_alike(const struct problem *problem, const struct bin *a, const struct bin *b)
{
    if (memcmp(a->capacity, b->capacity, sizeof(a->capacity)) != 0)
        return false;
    return problem->sizes.count == 1 ||
           (a->offer->gpu_count == b->offer->gpu_count &&
            memcmp(a->offer->gpus, b->offer->gpus, a->offer->gpu_count * sizeof(uint16_t)) == 0);
}
