/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/allocate.h"

struct allocator {
    struct free_resources *avail;
    list_t *candidates;
    bool allocates;
    uint32_t cpus;            /* that the job is to be charged for, so far */
    list_t *parts;            /* the job_resources_t from each call of cons_tres */
    job_resources_t **owners; /* by node: the part that has it */
};

static void set_uniform_details(job_details_t *details, const struct plan_node *entry,
                                uint32_t count)
{
    uint16_t cpus = (uint16_t)MAX(entry->cpus, details->pn_min_cpus);

    details->min_nodes = details->max_nodes = details->num_tasks = count;
    details->ntasks_per_node = 1;
    details->pn_min_cpus = details->cpus_per_task = details->orig_cpus_per_task = cpus;
    details->min_cpus = count * cpus;
    details->max_cpus = NO_VAL;
    details->overcommit = 0;
    details->task_dist = SLURM_DIST_BLOCK;
    details->req_node_bitmap = NULL;
    if (entry->memory)
        details->pn_min_memory = (uint64_t)entry->memory;
    compat_clear_node_layout(details);
}

static bool call_stock(struct allocator *allocator, const struct plan_node *entries, uint32_t count)
{
    struct job_test test = *allocator->avail->test;
    bool granted;

    test.nodes = bit_alloc(node_record_count);
    test.min_nodes = test.max_nodes = test.req_nodes = count;
    test.mode = SELECT_MODE_RUN_NOW;
    test.candidates = allocator->candidates;
    test.preemptees = NULL;
    plan_nodes(entries, count, test.nodes);
    if (allocator->allocates)
        granted = job_test_stock(&test) == SLURM_SUCCESS && test.job->job_resrcs &&
                  test.job->job_resrcs->nhosts == count;
    else
        granted = job_test_would_start(&test, test.nodes, test.candidates);
    FREE_NULL_BITMAP(test.nodes);
    return granted;
}

/* Temporarily rewrites the job to ask for the same on each of `count` nodes, and calls cons_tres.
 * The devices that it picks stay in the job's GRES, which stores them by node. */
static bool test_uniform(struct allocator *allocator, const struct plan_node *entries,
                         uint32_t count)
{
    const struct job_request *req = allocator->avail->req;
    job_record_t *job = req->job;
    job_details_t details = *job->details;
    list_t *gres = job->gres_list_req;
    uint64_t flags = job->bit_flags;
    gres_job_state_t *gpu = entries->gpus ? req->gpu : NULL;
    uint64_t gpus = gpu ? gpu->gres_per_job : 0;

    set_uniform_details(job->details, entries, count);
    job->bit_flags |= entries->memory ? JOB_MEM_SET : 0;
    if (gpu) {
        gpu->gres_per_job = 0;
        gpu->gres_per_node = (uint64_t)entries->gpus;
    } else {
        job->gres_list_req = req->other_gres;
    }
    FREE_NULL_LIST(job->gres_list_req_accum);

    bool granted = call_stock(allocator, entries, count);

    FREE_NULL_LIST(job->gres_list_req_accum);
    if (gpu) {
        gpu->total_gres = gpu->gres_per_job = gpus;
        gpu->gres_per_node = 0;
    }
    job->gres_list_req = gres;
    job->bit_flags = flags;
    details.mc_ptr = job->details->mc_ptr; /* cons_tres makes one if there is none */
    *job->details = details;
    compat_clear_preempt_bitmap(job);
    return granted;
}

static void exclude_refused_nodes(struct allocator *allocator, const struct plan_node *entries,
                                  uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        if (count == 1 || !test_uniform(allocator, &entries[i], 1))
            free_resources_exclude(allocator->avail, entries[i].node);
    }
}

static bool allocate_equal_nodes(struct allocator *allocator, const struct plan_node *entries,
                                 uint32_t count)
{
    job_record_t *job = allocator->avail->req->job;

    if (!test_uniform(allocator, entries, count)) {
        exclude_refused_nodes(allocator, entries, count);
        free_job_resources(&job->job_resrcs);
        return false;
    }
    allocator->cpus += job->total_cpus;
    if (allocator->allocates) {
        for (uint32_t i = 0; i < count; i++)
            allocator->owners[entries[i].node] = job->job_resrcs;
        list_append(allocator->parts, job->job_resrcs);
        job->job_resrcs = NULL;
    }
    return true;
}

static int compare_sizes(const void *left, const void *right)
{
    const struct plan_node *a = left;
    const struct plan_node *b = right;

    if (a->cpus != b->cpus)
        return a->cpus < b->cpus ? -1 : 1;
    if (a->memory != b->memory)
        return a->memory < b->memory ? -1 : 1;
    return (a->gpus > b->gpus) - (a->gpus < b->gpus);
}

static bool allocate_by_size(struct allocator *allocator, const struct plan *plan)
{
    struct plan_node *sorted = xcalloc(plan->count, sizeof(*sorted));
    bool granted = true;

    memcpy(sorted, plan->entries, plan->count * sizeof(*sorted));
    qsort(sorted, plan->count, sizeof(*sorted), compare_sizes);
    for (size_t first = 0, end = 0; first < plan->count; first = end) {
        while (end < plan->count && compare_sizes(&sorted[first], &sorted[end]) == 0)
            end++;
        granted &= allocate_equal_nodes(allocator, &sorted[first], (uint32_t)(end - first));
    }
    xfree(sorted);
    return granted;
}

/* Not job_resources_bits_copy, which in 22.05 ignores the offsets. */
static void copy_cores(job_resources_t *to, uint32_t to_host, job_resources_t *from,
                       uint32_t from_host, int cores)
{
    int to_first = get_job_resources_offset(to, to_host, 0, 0);
    int from_first = get_job_resources_offset(from, from_host, 0, 0);

    for (int core = 0; core < cores; core++) {
        if (bit_test(from->core_bitmap, from_first + core))
            bit_set(to->core_bitmap, to_first + core);
    }
}

static job_resources_t *merge_parts(const struct allocator *allocator, const struct plan *plan)
{
    const job_resources_t *model = list_peek(allocator->parts);
    job_resources_t *whole = create_job_resources();

    whole->nhosts = (uint32_t)plan->count;
    whole->node_bitmap = bit_alloc(node_record_count);
    plan_nodes(plan->entries, plan->count, whole->node_bitmap);
    whole->nodes = bitmap2node_name_sortable(whole->node_bitmap, false);
    whole->node_req = model->node_req;
    whole->whole_node = model->whole_node;
    whole->cr_type = model->cr_type;
    whole->threads_per_core = model->threads_per_core;
    whole->cpus = xcalloc(plan->count, sizeof(*whole->cpus));
    whole->cpus_used = xcalloc(plan->count, sizeof(*whole->cpus_used));
    whole->memory_allocated = xcalloc(plan->count, sizeof(*whole->memory_allocated));
    whole->memory_used = xcalloc(plan->count, sizeof(*whole->memory_used));
    build_job_resources(whole);
    for (uint32_t host = 0; host < whole->nhosts; host++) {
        int node = plan->entries[host].node;
        job_resources_t *part = allocator->owners[node];
        uint32_t there = (uint32_t)bit_set_count_range(part->node_bitmap, 0, node);

        whole->cpus[host] = part->cpus[there];
        whole->ncpus += part->cpus[there];
        whole->memory_allocated[host] = part->memory_allocated[there];
        copy_cores(whole, host, part, there, node_record_table_ptr[node]->tot_cores);
    }
    build_job_resources_cpu_array(whole);
    return whole;
}

/* Clears the GPUs that an earlier test may have chosen on this node. The bitmap is left empty and
 * not NULL, since Slurm logs an error for NULL. */
static void choose_no_gpus(gres_job_state_t *gpu, const node_record_t *node)
{
    const gres_node_state_t *state = job_request_node_gpus(node);

    if (node->index >= gpu->total_node_cnt)
        return;
    gpu->gres_cnt_node_select[node->index] = 0;
    if (!gpu->gres_bit_select)
        gpu->gres_bit_select = xcalloc(gpu->total_node_cnt, sizeof(bitstr_t *));
    FREE_NULL_BITMAP(gpu->gres_bit_select[node->index]);
    if (state && state->gres_bit_alloc)
        gpu->gres_bit_select[node->index] = bit_alloc(bit_size(state->gres_bit_alloc));
}

static int count_for_each_node(void *gres, void *plan)
{
    gres_job_state_t *wanted = ((gres_state_t *)gres)->gres_data;

    wanted->total_gres = wanted->gres_per_node * ((const struct plan *)plan)->count;
    return 0;
}

void allocate_estimate(const struct plan *plan, const struct job_request *req)
{
    uint64_t gpus = 0;

    req->job->total_cpus = 0;
    for (size_t i = 0; i < plan->count; i++) {
        req->job->total_cpus += (uint32_t)plan->entries[i].cpus;
        gpus += (uint64_t)plan->entries[i].gpus;
    }
    if (req->gpu)
        req->gpu->total_gres = gpus;
    if (req->other_gres)
        list_for_each(req->other_gres, count_for_each_node, (void *)plan);
}

static bool run_allocator(struct allocator *allocator, const struct plan *plan)
{
    const struct job_request *req = allocator->avail->req;

    if (!allocate_by_size(allocator, plan))
        return false;
    allocate_estimate(plan, req);
    req->job->total_cpus = allocator->cpus;
    return true;
}

static void free_part(void *element)
{
    job_resources_t *part = element;

    free_job_resources(&part);
}

bool allocate_plan(const struct plan *plan, struct free_resources *avail, list_t *paused)
{
    const struct job_request *req = avail->req;
    struct allocator allocator = {
        .avail = avail,
        .candidates = paused,
        .allocates = true,
        .parts = list_create(free_part),
        .owners = xcalloc((size_t)node_record_count, sizeof(job_resources_t *))};
    bool granted = run_allocator(&allocator, plan);

    if (granted)
        req->job->job_resrcs = merge_parts(&allocator, plan);
    for (size_t i = 0; granted && req->gpu && i < plan->count; i++) {
        if (plan->entries[i].gpus == 0)
            choose_no_gpus(req->gpu, node_record_table_ptr[plan->entries[i].node]);
    }
    xfree(allocator.owners);
    FREE_NULL_LIST(allocator.parts);
    return granted;
}

bool allocate_dry_run(const struct plan *plan, struct free_resources *avail, list_t *gone)
{
    return run_allocator(&(struct allocator){.avail = avail, .candidates = gone}, plan);
}
