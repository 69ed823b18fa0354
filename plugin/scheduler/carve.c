/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/carve.h"

struct carving {
    struct census *census;
    list_t *candidates;
    bool allocates;
    uint32_t cpus;            /* that the job is to be charged for, so far */
    list_t *parts;            /* each answer's job_resources_t */
    job_resources_t **owners; /* by node: the part that has it */
};

static void shape_details(job_details_t *details, const struct portion *portion, uint32_t count)
{
    uint16_t cpus = (uint16_t)MAX(portion->cpus, details->pn_min_cpus);

    details->min_nodes = details->max_nodes = details->num_tasks = count;
    details->ntasks_per_node = 1;
    details->pn_min_cpus = details->cpus_per_task = details->orig_cpus_per_task = cpus;
    details->min_cpus = count * cpus;
    details->max_cpus = NO_VAL;
    details->overcommit = 0;
    details->task_dist = SLURM_DIST_BLOCK;
    details->req_node_bitmap = NULL;
    if (portion->memory)
        details->pn_min_memory = (uint64_t)portion->memory;
    release_drop_shape(details);
}

static bool ask_as_shaped(struct carving *carving, const struct portion *portions, uint32_t count)
{
    struct trial trial = *carving->census->trial;
    bool granted;

    trial.nodes = bit_alloc(node_record_count);
    trial.min_nodes = trial.max_nodes = trial.req_nodes = count;
    trial.mode = SELECT_MODE_RUN_NOW;
    trial.candidates = carving->candidates;
    trial.victims = NULL;
    plan_nodes(portions, count, trial.nodes);
    if (carving->allocates)
        granted = trial_stock(&trial) == SLURM_SUCCESS && trial.job->job_resrcs &&
                  trial.job->job_resrcs->nhosts == count;
    else
        granted = trial_would_start(&trial, trial.nodes, trial.candidates);
    FREE_NULL_BITMAP(trial.nodes);
    return granted;
}

/* For the length of one call, the job is one that wants the same on each of `count` nodes. The
 * devices that cons_tres picks stay in the job's GRES, which keeps them by node. */
static bool ask(struct carving *carving, const struct portion *portions, uint32_t count)
{
    const struct demand *demand = carving->census->demand;
    job_record_t *job = demand->job;
    job_details_t details = *job->details;
    list_t *gres = job->gres_list_req;
    uint64_t flags = job->bit_flags;
    gres_job_state_t *gpu = portions->gpus ? demand->gpu : NULL;
    uint64_t gpus = gpu ? gpu->gres_per_job : 0;

    shape_details(job->details, portions, count);
    job->bit_flags |= portions->memory ? JOB_MEM_SET : 0;
    if (gpu) {
        gpu->gres_per_job = 0;
        gpu->gres_per_node = (uint64_t)portions->gpus;
    } else {
        job->gres_list_req = demand->other_gres;
    }
    FREE_NULL_LIST(job->gres_list_req_accum);

    bool granted = ask_as_shaped(carving, portions, count);

    FREE_NULL_LIST(job->gres_list_req_accum);
    if (gpu) {
        gpu->total_gres = gpu->gres_per_job = gpus;
        gpu->gres_per_node = 0;
    }
    job->gres_list_req = gres;
    job->bit_flags = flags;
    details.mc_ptr = job->details->mc_ptr; /* cons_tres makes one if there is none */
    *job->details = details;
    release_forget_test(job);
    return granted;
}

static void strike_refusers(struct carving *carving, const struct portion *portions, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        if (count == 1 || !ask(carving, &portions[i], 1))
            census_strike(carving->census, portions[i].node);
    }
}

static bool carve_equals(struct carving *carving, const struct portion *portions, uint32_t count)
{
    job_record_t *job = carving->census->demand->job;

    if (!ask(carving, portions, count)) {
        strike_refusers(carving, portions, count);
        free_job_resources(&job->job_resrcs);
        return false;
    }
    carving->cpus += job->total_cpus;
    if (carving->allocates) {
        for (uint32_t i = 0; i < count; i++)
            carving->owners[portions[i].node] = job->job_resrcs;
        list_append(carving->parts, job->job_resrcs);
        job->job_resrcs = NULL;
    }
    return true;
}

static int compare_sizes(const void *left, const void *right)
{
    const struct portion *a = left;
    const struct portion *b = right;

    if (a->cpus != b->cpus)
        return a->cpus < b->cpus ? -1 : 1;
    if (a->memory != b->memory)
        return a->memory < b->memory ? -1 : 1;
    return (a->gpus > b->gpus) - (a->gpus < b->gpus);
}

static bool carve_all(struct carving *carving, const struct plan *plan)
{
    struct portion *sorted = xcalloc(plan->count, sizeof(*sorted));
    bool granted = true;

    memcpy(sorted, plan->portions, plan->count * sizeof(*sorted));
    qsort(sorted, plan->count, sizeof(*sorted), compare_sizes);
    for (size_t first = 0, end = 0; first < plan->count; first = end) {
        while (end < plan->count && compare_sizes(&sorted[first], &sorted[end]) == 0)
            end++;
        granted &= carve_equals(carving, &sorted[first], (uint32_t)(end - first));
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

static job_resources_t *join(const struct carving *carving, const struct plan *plan)
{
    const job_resources_t *model = list_peek(carving->parts);
    job_resources_t *whole = create_job_resources();

    whole->nhosts = (uint32_t)plan->count;
    whole->node_bitmap = bit_alloc(node_record_count);
    plan_nodes(plan->portions, plan->count, whole->node_bitmap);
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
        int node = plan->portions[host].node;
        job_resources_t *part = carving->owners[node];
        uint32_t there = (uint32_t)bit_set_count_range(part->node_bitmap, 0, node);

        whole->cpus[host] = part->cpus[there];
        whole->ncpus += part->cpus[there];
        whole->memory_allocated[host] = part->memory_allocated[there];
        copy_cores(whole, host, part, there, node_record_table_ptr[node]->tot_cores);
    }
    build_job_resources_cpu_array(whole);
    return whole;
}

/* An earlier test may have left a choice for this node. Slurm takes an empty set of devices for
 * none, but logs an error where there is no set. */
static void choose_no_gpus(gres_job_state_t *gpu, const node_record_t *node)
{
    const gres_node_state_t *state = demand_gpus_of(node);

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

void carve_estimate(const struct plan *plan, const struct demand *demand)
{
    uint64_t gpus = 0;

    demand->job->total_cpus = 0;
    for (size_t i = 0; i < plan->count; i++) {
        demand->job->total_cpus += (uint32_t)plan->portions[i].cpus;
        gpus += (uint64_t)plan->portions[i].gpus;
    }
    if (demand->gpu)
        demand->gpu->total_gres = gpus;
    if (demand->other_gres)
        list_for_each(demand->other_gres, count_for_each_node, (void *)plan);
}

static bool carve(struct carving *carving, const struct plan *plan)
{
    const struct demand *demand = carving->census->demand;

    if (!carve_all(carving, plan))
        return false;
    carve_estimate(plan, demand);
    demand->job->total_cpus = carving->cpus;
    return true;
}

static void free_part(void *element)
{
    job_resources_t *part = element;

    free_job_resources(&part);
}

bool carve_allocate(const struct plan *plan, struct census *census, list_t *paused)
{
    const struct demand *demand = census->demand;
    struct carving carving = {.census = census,
                              .candidates = paused,
                              .allocates = true,
                              .parts = list_create(free_part),
                              .owners =
                                  xcalloc((size_t)node_record_count, sizeof(job_resources_t *))};
    bool granted = carve(&carving, plan);

    if (granted)
        demand->job->job_resrcs = join(&carving, plan);
    for (size_t i = 0; granted && demand->gpu && i < plan->count; i++) {
        if (plan->portions[i].gpus == 0)
            choose_no_gpus(demand->gpu, node_record_table_ptr[plan->portions[i].node]);
    }
    xfree(carving.owners);
    FREE_NULL_LIST(carving.parts);
    return granted;
}

bool carve_probe(const struct plan *plan, struct census *census, list_t *gone)
{
    return carve(&(struct carving){.census = census, .candidates = gone}, plan);
}
