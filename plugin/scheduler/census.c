/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/census.h"

/* What is left on a node. Where jobs share resources, a count may be below zero. */
struct room {
    int64_t cores;
    int64_t memory;
    int64_t gpus;
    int64_t partition_cpus; /* under the partition's MaxCPUsPerNode */
    int jobs;
    bool struck;
};

static int64_t node_memory(const node_record_t *node)
{
    return (int64_t)(node->real_memory - MIN(node->mem_spec_limit, node->real_memory));
}

static bool is_reserved(const bitstr_t *reserved, int bit)
{
    return reserved && bit < bit_size((bitstr_t *)reserved) && bit_test((bitstr_t *)reserved, bit);
}

/* The cores of a node that no reservation keeps from our job: of all, or of those set in `among`
 * from bit `first` on. */
static int64_t open_cores(const struct census *census, int node, bitstr_t *among, int first)
{
    int cores = node_record_table_ptr[node]->tot_cores;
    int start;
    bitstr_t *reserved = census->trial->mode == SELECT_MODE_TEST_ONLY
                             ? NULL
                             : release_reserved_cores(&census->trial->fences, node, &start);
    int64_t count = 0;

    if (among && first + cores > bit_size(among))
        return cores;
    if (!reserved)
        return among ? bit_set_count_range(among, first, first + cores) : cores;
    for (int core = 0; core < cores; core++)
        count += !is_reserved(reserved, start + core) && (!among || bit_test(among, first + core));
    return count;
}

static int64_t node_gpus(const struct demand *demand, const node_record_t *node)
{
    const gres_node_state_t *state = demand->gpu ? demand_gpus_of(node) : NULL;

    if (!state)
        return 0;
    if (!demand->gpu->type_name)
        return (int64_t)state->gres_cnt_avail;
    for (int type = 0; type < state->type_cnt; type++) {
        if (state->type_id[type] == demand->gpu->type_id)
            return (int64_t)state->type_cnt_avail[type];
    }
    return 0;
}

struct gpu_count {
    const gres_job_state_t *wanted;
    uint32_t host;
    int64_t count;
};

static int count_gpus(void *element, void *arg)
{
    const gres_state_t *gres = element;
    const gres_job_state_t *held = gres->gres_data;
    struct gpu_count *sum = arg;

    if (demand_is_gpu(gres) && held->gres_cnt_node_alloc && sum->host < held->node_cnt &&
        held->gres_cnt_node_alloc[sum->host] != NO_CONSUME_VAL64 &&
        (!sum->wanted->type_name || held->type_id == sum->wanted->type_id))
        sum->count += (int64_t)held->gres_cnt_node_alloc[sum->host];
    return 0;
}

static int64_t held_gpus(const struct demand *demand, const job_record_t *job, uint32_t host)
{
    struct gpu_count sum = {demand->gpu, host, 0};

    if (demand->gpu && job->gres_list_alloc)
        list_for_each(job->gres_list_alloc, count_gpus, &sum);
    return sum.count;
}

/* Adds what a job holds to the rooms, times `sign`. Returns whether it is on any of our nodes. */
static bool move(struct census *census, struct room *rooms, const job_record_t *job, int sign,
                 bool cores_only)
{
    const job_resources_t *held = job->job_resrcs;

    if (!(IS_JOB_RUNNING(job) || IS_JOB_SUSPENDED(job)) || !held || !held->node_bitmap ||
        !held->core_bitmap || bit_size(held->node_bitmap) != bit_size(census->trial->nodes))
        return false;

    /* scontrol suspend frees a job's cores, and marks that by its priority. */
    bool has_cores = IS_JOB_RUNNING(job) || job->priority != 0;
    int end = MIN(node_record_count, (int)bit_size(held->node_bitmap));
    int first_core = 0;
    uint32_t host = 0;
    bool met = false;

    for (int node = MAX((int)bit_ffs(held->node_bitmap), 0); host < held->nhosts && node < end;
         node++) {
        if (!bit_test(held->node_bitmap, node) || !node_record_table_ptr[node])
            continue;

        struct room *room = census->places[node] < 0 ? NULL : &rooms[census->places[node]];

        if (room && has_cores) {
            room->cores += sign * open_cores(census, node, held->core_bitmap, first_core);
            room->jobs -= sign;
            if (job->part_ptr == census->trial->job->part_ptr)
                room->partition_cpus += (int64_t)sign * held->cpus[host];
        }
        if (room && !cores_only) {
            room->memory +=
                held->memory_allocated ? sign * (int64_t)held->memory_allocated[host] : 0;
            room->gpus += sign * held_gpus(census->demand, job, host);
        }
        met |= room != NULL;
        first_core += node_record_table_ptr[node]->tot_cores;
        host++;
    }
    return met;
}

static int count_job(void *job, void *arg)
{
    struct census *census = arg;

    if (move(census, census->now, job, -1, false))
        census->jobs[census->job_count++] = job;
    return 0;
}

static int compare_weights(const void *left, const void *right)
{
    const node_record_t *a = node_record_table_ptr[*(const int *)left];
    const node_record_t *b = node_record_table_ptr[*(const int *)right];

    if (a->weight != b->weight)
        return a->weight < b->weight ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static size_t list_nodes(struct census *census)
{
    list_t *other_gres = census->demand->other_gres;
    bool when_empty = census->trial->mode != SELECT_MODE_RUN_NOW || census->trial->candidates;
    size_t count = 0;

    for (int index = 0; index < node_record_count; index++) {
        node_record_t *node = node_record_table_ptr[index];

        census->places[index] = -1;
        if (node && count < OFFERS_MAX && bit_test(census->trial->nodes, index) &&
            (!other_gres || release_node_has_gres(other_gres, when_empty, node)))
            census->nodes[count++] = index;
    }
    qsort(census->nodes, count, sizeof(*census->nodes), compare_weights);
    return count;
}

int census_take(struct census *census, const struct trial *trial, const struct demand *demand)
{
    size_t most = (size_t)node_record_count + 1;

    *census = (struct census){.trial = trial,
                              .demand = demand,
                              .nodes = xcalloc(most, sizeof(*census->nodes)),
                              .places = xcalloc(most, sizeof(*census->places))};

    size_t count = list_nodes(census);

    census->now = xcalloc(count + 1, sizeof(*census->now));
    census->supposed = xcalloc(count + 1, sizeof(*census->supposed));
    for (size_t i = 0; i < count; i++) {
        const node_record_t *node = node_record_table_ptr[census->nodes[i]];

        /* Placement uses a name only to word a refusal. */
        if (!offers_add(&census->offers, strlen(node->name) < NODE_NAME_SIZE ? node->name : "node",
                        NULL))
            return -1;
        census->places[node->index] = (int)i;
        census->now[i] = (struct room){.cores = open_cores(census, census->nodes[i], NULL, 0) -
                                                node->core_spec_cnt,
                                       .memory = node_memory(node),
                                       .gpus = node_gpus(demand, node),
                                       .partition_cpus = trial->job->part_ptr->max_cpus_per_node};
    }
    if (trial->mode != SELECT_MODE_TEST_ONLY) {
        census->jobs = xcalloc((size_t)list_count(job_list) + 1, sizeof(job_record_t *));
        list_for_each(job_list, count_job, census);
    }
    memcpy(census->supposed, census->now, count * sizeof(*census->now));
    return demand->resources ? offers_add_resources(&census->offers, demand->resources, NULL) : 0;
}

void census_clear(struct census *census)
{
    offers_clear(&census->offers);
    xfree(census->nodes);
    xfree(census->jobs);
    xfree(census->places);
    xfree(census->now);
    xfree(census->supposed);
}

void census_suppose_gone(struct census *census, job_record_t *job, bool cores_only)
{
    move(census, census->supposed, job, 1, cores_only);
}

static int64_t cpus_per_core(const job_record_t *job, const node_record_t *node)
{
    const multi_core_data_t *shape = job->details->mc_ptr;
    int64_t threads = MAX(node->tpc, 1);

    return shape && shape->threads_per_core ? MIN(shape->threads_per_core, threads) : threads;
}

static void fill_offer(struct offer *offer, const struct room *room, const node_record_t *node,
                       const struct demand *demand)
{
    const job_record_t *job = demand->job;
    bool whole = release_wants_whole_nodes(job) || job->part_ptr->max_share == 0;
    int64_t threads = cpus_per_core(job, node);
    int64_t cpus = MIN(room->cores * threads, room->partition_cpus);
    int64_t memory = MIN(room->memory, demand->node_memory_max);

    if (demand->memory_by == MEMORY_BY_CPU)
        cpus = MIN(cpus, memory / demand->memory / threads * threads);
    if (demand->memory_by == MEMORY_BY_NODE) {
        memory = demand->memory ? demand->memory : node_memory(node);
        cpus = room->memory >= memory ? cpus : 0;
    }
    offer->closed =
        room->struck || cpus < MAX(job->details->pn_min_cpus, 1) || (whole && room->jobs > 0);
    offer->amounts[RESOURCE_CPU] = MAX(cpus, 0) * AMOUNT_ONE;
    offer->amounts[RESOURCE_MEM] = MIN(MAX(memory, 0), AMOUNT_MAX / AMOUNT_ONE) * AMOUNT_ONE;
    offer_set_gpus(offer, MIN(MAX(room->gpus, 0), GPUS_MAX) * AMOUNT_ONE);
}

void census_offer(struct census *census)
{
    for (uint32_t i = 0; i < census->offers.count; i++) {
        fill_offer(&census->offers.nodes[i], &census->supposed[i],
                   node_record_table_ptr[census->nodes[i]], census->demand);
        census->supposed[i] = census->now[i];
    }
}

void census_strike(struct census *census, int node)
{
    census->now[census->places[node]].struck = true;
    census->supposed[census->places[node]].struck = true;
}
