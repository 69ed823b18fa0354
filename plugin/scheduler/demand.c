/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/demand.h"

#include "common/scheduler/totals.h"

bool demand_is_gpu(const gres_state_t *gres)
{
    return xstrcmp(gres->gres_name, "gpu") == 0;
}

static int is_gpu(void *gres, void *unused)
{
    return demand_is_gpu(gres);
}

const gres_node_state_t *demand_gpus_of(const node_record_t *node)
{
    const gres_state_t *gres =
        node->gres_list ? list_find_first(node->gres_list, is_gpu, NULL) : NULL;

    return gres ? gres->gres_data : NULL;
}

static int take_gres(struct demand *demand, gres_state_t *gres, struct error *problem)
{
    gres_job_state_t *wanted = gres->gres_data;
    bool for_bundles = demand_is_gpu(gres) && request_total(&demand->request, RESOURCE_GPU) > 0;

    if (wanted->gres_per_task || wanted->gres_per_socket || wanted->cpus_per_gres ||
        wanted->mem_per_gres ||
        (for_bundles ? wanted->gres_per_node || demand->gpu : wanted->gres_per_job))
        return error_set(problem,
                         "its request for %s does not go with --mesh-bundles: leave it out",
                         gres->gres_name);
    if (for_bundles) {
        demand->gpu = wanted;
        demand->gpus = (int64_t)MIN(wanted->gres_per_job, INT32_MAX);
        return 0;
    }
    if (!demand->other_gres)
        demand->other_gres = list_create(NULL);
    list_append(demand->other_gres, gres);
    return 0;
}

static int read_gres(struct demand *demand, struct error *problem)
{
    if (!demand->job->gres_list_req)
        return 0;

    list_itr_t *each = list_iterator_create(demand->job->gres_list_req);
    gres_state_t *gres;
    int result = 0;

    while (result == 0 && (gres = list_next(each)))
        result = take_gres(demand, gres, problem);
    list_iterator_destroy(each);
    return result;
}

static int check_total(int64_t needed, int64_t asked, const char *unit, struct error *problem)
{
    if (needed <= asked)
        return 0;
    return error_set(problem, "its bundles need %" PRId64 " %s but it asks for %" PRId64, needed,
                     unit, asked);
}

/* A bundle without mem gets the job's memory for each of its CPUs. */
static int share_memory(struct demand *demand, struct error *problem)
{
    struct request *request = &demand->request;

    for (uint32_t i = 0; i < request->group_count; i++) {
        struct group *group = &request->groups[i];
        int64_t memory = demand->memory * totals_bundle_cpus(request, group);

        if (!group->amounts[RESOURCE_MEM])
            group->amounts[RESOURCE_MEM] = MIN(memory, AMOUNT_MAX / AMOUNT_ONE) * AMOUNT_ONE;
    }
    return check_total(totals_whole(request_total(request, RESOURCE_MEM)),
                       demand->memory * demand->cpus, "MiB", problem);
}

/* Under MaxMemPerCPU, Slurm has a job pay for its memory with more CPUs. So do bundles. */
static void pay_for_memory(struct demand *demand, int64_t most_per_cpu)
{
    for (uint32_t i = 0; i < demand->request.group_count; i++) {
        struct group *group = &demand->request.groups[i];
        int64_t cpu = (group->amounts[RESOURCE_MEM] + most_per_cpu - 1) / most_per_cpu;

        if (cpu <= group->amounts[RESOURCE_CPU])
            continue;
        demand->cpus += group->count * totals_whole(cpu - group->amounts[RESOURCE_CPU]);
        group->amounts[RESOURCE_CPU] = cpu;
    }
}

/* Small enough for any count of CPUs to be multiplied by it. */
static int64_t memory_size(uint64_t setting)
{
    return (int64_t)MIN(setting & ~MEM_PER_CPU, AMOUNT_MAX / AMOUNT_ONE);
}

static int read_memory(struct demand *demand, struct error *problem)
{
    uint64_t asked = demand->job->details->pn_min_memory;
    uint64_t limit = demand->job->part_ptr->max_mem_per_cpu;

    limit = limit ? limit : slurm_conf.max_mem_per_cpu;
    demand->node_memory_max = limit && !(limit & MEM_PER_CPU) ? memory_size(limit) : INT64_MAX;
    demand->memory = memory_size(asked);
    if (!(asked & MEM_PER_CPU) || demand->memory == 0) {
        demand->memory_by = MEMORY_BY_NODE;
    } else if (request_total(&demand->request, RESOURCE_MEM) == 0) {
        demand->memory_by = MEMORY_BY_CPU;
    } else {
        demand->memory_by = MEMORY_BY_BUNDLE;
        if (share_memory(demand, problem) < 0)
            return -1;
        if ((limit & MEM_PER_CPU) && memory_size(limit) > 0)
            pay_for_memory(demand, memory_size(limit));
    }
    return 0;
}

/* Under --overcommit it takes the tasks to say how many. The site's limits see what the job gets.
 */
static int64_t cpus_asked_for(const job_details_t *details)
{
    uint32_t tasks = details->overcommit && details->num_tasks != NO_VAL ? details->num_tasks : 0;

    return MAX(MAX(details->min_cpus, details->orig_min_cpus), tasks);
}

int demand_read(struct demand *demand, job_record_t *job, const struct hints *hints,
                struct error *problem)
{
    const job_details_t *details = job->details;
    struct request *request = &demand->request;

    *demand =
        (struct demand){.job = job, .resources = hints->resources, .cpus = cpus_asked_for(details)};
    if (details->contiguous == 1 || details->core_spec != NO_VAL16)
        return error_set(problem, "--contiguous and --core-spec do not go with --mesh-bundles");
    if (hints_request(hints, request, problem) < 0 || read_gres(demand, problem) < 0 ||
        check_total(totals_whole(request_total(request, RESOURCE_CPU)), demand->cpus, "CPUs",
                    problem) < 0 ||
        check_total(totals_whole(request_total(request, RESOURCE_GPU)), demand->gpus, "GPUs",
                    problem) < 0)
        return -1;
    return read_memory(demand, problem);
}

void demand_clear(struct demand *demand)
{
    request_clear(&demand->request);
    FREE_NULL_LIST(demand->other_gres);
}
