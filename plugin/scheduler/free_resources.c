/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/free_resources.h"

/* What is left on a node. Where jobs share resources, a count may be below zero. */
struct node_free {
    int64_t cores;
    int64_t memory;
    int64_t gpus;
    int64_t partition_cpus; /* under the partition's MaxCPUsPerNode */
    int jobs;
    bool excluded;
};

static int64_t node_memory(const node_record_t *node)
{
    return (int64_t)(node->real_memory - MIN(node->mem_spec_limit, node->real_memory));
}

static bool is_reserved(const bitstr_t *reserved, int bit)
{
    return reserved && bit < bit_size((bitstr_t *)reserved) && bit_test((bitstr_t *)reserved, bit);
}

/* Counts a node's cores that are not reserved for others: all of them, or only those that are set
 * in `among`, where the node's cores start at bit `first`. */
static int64_t unreserved_cores(const struct free_resources *avail, int node, bitstr_t *among,
                                int first)
{
    int cores = node_record_table_ptr[node]->tot_cores;
    int start;
    bitstr_t *reserved = avail->test->mode == SELECT_MODE_TEST_ONLY
                             ? NULL
                             : compat_reserved_cores(&avail->test->extra, node, &start);
    int64_t count = 0;

    if (among && first + cores > bit_size(among))
        return cores;
    if (!reserved)
        return among ? bit_set_count_range(among, first, first + cores) : cores;
    for (int core = 0; core < cores; core++)
        count += !is_reserved(reserved, start + core) && (!among || bit_test(among, first + core));
    return count;
}

static int64_t node_gpus(const struct job_request *req, const node_record_t *node)
{
    const gres_node_state_t *state = req->gpu ? job_request_node_gpus(node) : NULL;

    if (!state)
        return 0;
    if (!req->gpu->type_name)
        return (int64_t)state->gres_cnt_avail;
    for (int type = 0; type < state->type_cnt; type++) {
        if (state->type_id[type] == req->gpu->type_id)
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

    if (job_request_is_gpu(gres) && held->gres_cnt_node_alloc && sum->host < held->node_cnt &&
        held->gres_cnt_node_alloc[sum->host] != NO_CONSUME_VAL64 &&
        (!sum->wanted->type_name || held->type_id == sum->wanted->type_id))
        sum->count += (int64_t)held->gres_cnt_node_alloc[sum->host];
    return 0;
}

static int64_t held_gpus(const struct job_request *req, const job_record_t *job, uint32_t host)
{
    struct gpu_count sum = {req->gpu, host, 0};

    if (req->gpu && job->gres_list_alloc)
        list_for_each(job->gres_list_alloc, count_gpus, &sum);
    return sum.count;
}

/* Adds a job's resources, times `sign`, to `counts`. Returns whether it is on any of our nodes. */
static bool add_job_resources(struct free_resources *avail, struct node_free *counts,
                              const job_record_t *job, int sign, bool cores_only)
{
    const job_resources_t *held = job->job_resrcs;

    if (!(IS_JOB_RUNNING(job) || IS_JOB_SUSPENDED(job)) || !held || !held->node_bitmap ||
        !held->core_bitmap || bit_size(held->node_bitmap) != bit_size(avail->test->nodes))
        return false;

    /* scontrol suspend frees a job's cores, and marks that by its priority. */
    bool has_cores = IS_JOB_RUNNING(job) || job->priority != 0;
    int end = MIN(node_record_count, (int)bit_size(held->node_bitmap));
    int first_core = 0;
    uint32_t host = 0;
    bool overlaps = false;

    for (int node = MAX((int)bit_ffs(held->node_bitmap), 0); host < held->nhosts && node < end;
         node++) {
        if (!bit_test(held->node_bitmap, node) || !node_record_table_ptr[node])
            continue;

        struct node_free *left =
            avail->offer_index[node] < 0 ? NULL : &counts[avail->offer_index[node]];

        if (left && has_cores) {
            left->cores += sign * unreserved_cores(avail, node, held->core_bitmap, first_core);
            left->jobs -= sign;
            if (job->part_ptr == avail->test->job->part_ptr)
                left->partition_cpus += (int64_t)sign * held->cpus[host];
        }
        if (left && !cores_only) {
            left->memory +=
                held->memory_allocated ? sign * (int64_t)held->memory_allocated[host] : 0;
            left->gpus += sign * held_gpus(avail->req, job, host);
        }
        overlaps |= left != NULL;
        first_core += node_record_table_ptr[node]->tot_cores;
        host++;
    }
    return overlaps;
}

static int count_job(void *job, void *arg)
{
    struct free_resources *avail = arg;

    if (add_job_resources(avail, avail->now, job, -1, false))
        avail->jobs[avail->job_count++] = job;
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

static size_t list_nodes(struct free_resources *avail)
{
    list_t *other_gres = avail->req->other_gres;
    bool when_empty = avail->test->mode != SELECT_MODE_RUN_NOW || avail->test->candidates;
    size_t count = 0;

    for (int index = 0; index < node_record_count; index++) {
        node_record_t *node = node_record_table_ptr[index];

        avail->offer_index[index] = -1;
        if (node && count < OFFERS_MAX && bit_test(avail->test->nodes, index) &&
            (!other_gres || compat_node_has_gres(other_gres, when_empty, node)))
            avail->nodes[count++] = index;
    }
    qsort(avail->nodes, count, sizeof(*avail->nodes), compare_weights);
    return count;
}

int free_resources_count(struct free_resources *avail, const struct job_test *test,
                         const struct job_request *req)
{
    size_t most = (size_t)node_record_count + 1;

    *avail = (struct free_resources){.test = test,
                                     .req = req,
                                     .nodes = xcalloc(most, sizeof(*avail->nodes)),
                                     .offer_index = xcalloc(most, sizeof(*avail->offer_index))};

    size_t count = list_nodes(avail);

    avail->now = xcalloc(count + 1, sizeof(*avail->now));
    avail->assumed = xcalloc(count + 1, sizeof(*avail->assumed));
    for (size_t i = 0; i < count; i++) {
        const node_record_t *node = node_record_table_ptr[avail->nodes[i]];

        /* Placement uses the name only in error messages. */
        if (!offers_add(&avail->offers, strlen(node->name) < NODE_NAME_SIZE ? node->name : "node",
                        NULL))
            return -1;
        avail->offer_index[node->index] = (int)i;
        avail->now[i] = (struct node_free){
            .cores = unreserved_cores(avail, avail->nodes[i], NULL, 0) - node->core_spec_cnt,
            .memory = node_memory(node),
            .gpus = node_gpus(req, node),
            .partition_cpus = test->job->part_ptr->max_cpus_per_node};
    }
    if (test->mode != SELECT_MODE_TEST_ONLY) {
        avail->jobs = xcalloc((size_t)list_count(job_list) + 1, sizeof(job_record_t *));
        list_for_each(job_list, count_job, avail);
    }
    memcpy(avail->assumed, avail->now, count * sizeof(*avail->now));
    return req->resources ? offers_add_resources(&avail->offers, req->resources, NULL) : 0;
}

void free_resources_clear(struct free_resources *avail)
{
    offers_clear(&avail->offers);
    xfree(avail->nodes);
    xfree(avail->jobs);
    xfree(avail->offer_index);
    xfree(avail->now);
    xfree(avail->assumed);
}

void free_resources_assume_ended(struct free_resources *avail, job_record_t *job, bool cores_only)
{
    add_job_resources(avail, avail->assumed, job, 1, cores_only);
}

static int64_t cpus_per_core(const job_record_t *job, const node_record_t *node)
{
    const multi_core_data_t *shape = job->details->mc_ptr;
    int64_t threads = MAX(node->tpc, 1);

    return shape && shape->threads_per_core ? MIN(shape->threads_per_core, threads) : threads;
}

static void fill_offer(struct offer *offer, const struct node_free *left, const node_record_t *node,
                       const struct job_request *req)
{
    const job_record_t *job = req->job;
    bool whole = compat_wants_whole_nodes(job) || job->part_ptr->max_share == 0;
    int64_t threads = cpus_per_core(job, node);
    int64_t cpus = MIN(left->cores * threads, left->partition_cpus);
    int64_t memory = MIN(left->memory, req->node_memory_max);

    if (req->memory_by == MEMORY_BY_CPU)
        cpus = MIN(cpus, memory / req->memory / threads * threads);
    if (req->memory_by == MEMORY_BY_NODE) {
        memory = req->memory ? req->memory : node_memory(node);
        cpus = left->memory >= memory ? cpus : 0;
    }
    offer->closed =
        left->excluded || cpus < MAX(job->details->pn_min_cpus, 1) || (whole && left->jobs > 0);
    offer->amounts[RESOURCE_CPU] = MAX(cpus, 0) * AMOUNT_ONE;
    offer->amounts[RESOURCE_MEM] = MIN(MAX(memory, 0), AMOUNT_MAX / AMOUNT_ONE) * AMOUNT_ONE;
    offer_set_gpus(offer, MIN(MAX(left->gpus, 0), GPUS_MAX) * AMOUNT_ONE);
}

void free_resources_update_offers(struct free_resources *avail)
{
    for (uint32_t i = 0; i < avail->offers.count; i++) {
        fill_offer(&avail->offers.nodes[i], &avail->assumed[i],
                   node_record_table_ptr[avail->nodes[i]], avail->req);
        avail->assumed[i] = avail->now[i];
    }
}

void free_resources_exclude(struct free_resources *avail, int node)
{
    avail->now[avail->offer_index[node]].excluded = true;
    avail->assumed[avail->offer_index[node]].excluded = true;
}
