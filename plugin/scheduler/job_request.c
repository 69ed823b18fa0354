/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/job_request.h"

#include "common/scheduler/totals.h"

bool job_request_is_gpu(const gres_state_t *gres)
{
    return xstrcmp(gres->gres_name, "gpu") == 0;
}

static int is_gpu(void *gres, void *unused)
{
    return job_request_is_gpu(gres);
}

const gres_node_state_t *job_request_node_gpus(const node_record_t *node)
{
    const gres_state_t *gres =
        node->gres_list ? list_find_first(node->gres_list, is_gpu, NULL) : NULL;

    return gres ? gres->gres_data : NULL;
}

static int take_gres(struct job_request *req, gres_state_t *gres, struct error *fault)
{
    gres_job_state_t *wanted = gres->gres_data;
    bool for_bundles =
        job_request_is_gpu(gres) && bundle_list_total(&req->request, RESOURCE_GPU) > 0;

    if (wanted->gres_per_task || wanted->gres_per_socket || wanted->cpus_per_gres ||
        wanted->mem_per_gres ||
        (for_bundles ? wanted->gres_per_node || req->gpu : wanted->gres_per_job))
        return error_set(fault, "its request for %s does not go with --mesh-bundles: leave it out",
                         gres->gres_name);
    if (for_bundles) {
        req->gpu = wanted;
        req->gpus = (int64_t)MIN(wanted->gres_per_job, INT32_MAX);
        return 0;
    }
    if (!req->other_gres)
        req->other_gres = list_create(NULL);
    list_append(req->other_gres, gres);
    return 0;
}

static int read_gres(struct job_request *req, struct error *fault)
{
    if (!req->job->gres_list_req)
        return 0;

    list_itr_t *each = list_iterator_create(req->job->gres_list_req);
    gres_state_t *gres;
    int result = 0;

    while (result == 0 && (gres = list_next(each)))
        result = take_gres(req, gres, fault);
    list_iterator_destroy(each);
    return result;
}

static int check_total(int64_t needed, int64_t asked, const char *unit, struct error *fault)
{
    if (needed <= asked)
        return 0;
    return error_set(fault, "its bundles need %" PRId64 " %s but it asks for %" PRId64, needed,
                     unit, asked);
}

/* A bundle without mem gets the job's memory for each of its CPUs. */
static int share_memory(struct job_request *req, struct error *fault)
{
    struct bundle_list *request = &req->request;

    for (uint32_t i = 0; i < request->group_count; i++) {
        struct bundle_group *group = &request->groups[i];
        int64_t memory = req->memory * totals_bundle_cpus(request, group);

        if (!group->amounts[RESOURCE_MEM])
            group->amounts[RESOURCE_MEM] = MIN(memory, AMOUNT_MAX / AMOUNT_ONE) * AMOUNT_ONE;
    }
    return check_total(totals_round_up(bundle_list_total(request, RESOURCE_MEM)),
                       req->memory * req->cpus, "MiB", fault);
}

/* Slurm gives a job more CPUs if it would exceed MaxMemPerCPU. Do the same for each bundle. */
static void add_cpus_for_memory(struct job_request *req, int64_t most_per_cpu)
{
    for (uint32_t i = 0; i < req->request.group_count; i++) {
        struct bundle_group *group = &req->request.groups[i];
        int64_t cpu = (group->amounts[RESOURCE_MEM] + most_per_cpu - 1) / most_per_cpu;

        if (cpu <= group->amounts[RESOURCE_CPU])
            continue;
        req->cpus += group->count * totals_round_up(cpu - group->amounts[RESOURCE_CPU]);
        group->amounts[RESOURCE_CPU] = cpu;
    }
}

/* Capped, so that multiplying it by a CPU count cannot overflow. */
static int64_t memory_size(uint64_t setting)
{
    return (int64_t)MIN(setting & ~MEM_PER_CPU, AMOUNT_MAX / AMOUNT_ONE);
}

static int read_memory(struct job_request *req, struct error *fault)
{
    uint64_t asked = req->job->details->pn_min_memory;
    uint64_t limit = req->job->part_ptr->max_mem_per_cpu;

    limit = limit ? limit : slurm_conf.max_mem_per_cpu;
    req->node_memory_max = limit && !(limit & MEM_PER_CPU) ? memory_size(limit) : INT64_MAX;
    req->memory = memory_size(asked);
    if (!(asked & MEM_PER_CPU) || req->memory == 0) {
        req->memory_by = MEMORY_BY_NODE;
    } else if (bundle_list_total(&req->request, RESOURCE_MEM) == 0) {
        req->memory_by = MEMORY_BY_CPU;
    } else {
        req->memory_by = MEMORY_BY_BUNDLE;
        if (share_memory(req, fault) < 0)
            return -1;
        if ((limit & MEM_PER_CPU) && memory_size(limit) > 0)
            add_cpus_for_memory(req, memory_size(limit));
    }
    return 0;
}

/* Under --overcommit only the task count shows the CPUs. Limits are checked on what the job
 * gets. */
static int64_t cpus_asked_for(const job_details_t *details)
{
    uint32_t tasks = details->overcommit && details->num_tasks != NO_VAL ? details->num_tasks : 0;

    return MAX(MAX(details->min_cpus, details->orig_min_cpus), tasks);
}

int job_request_read(struct job_request *req, job_record_t *job, const struct hints *hints,
                     struct error *fault)
{
    const job_details_t *details = job->details;
    struct bundle_list *request = &req->request;

    *req = (struct job_request){
        .job = job, .resources = hints->resources, .cpus = cpus_asked_for(details)};
    if (details->contiguous == 1 || details->core_spec != NO_VAL16)
        return error_set(fault, "--contiguous and --core-spec do not go with --mesh-bundles");
    if (hints_bundles(hints, request, fault) < 0 || read_gres(req, fault) < 0 ||
        check_total(totals_round_up(bundle_list_total(request, RESOURCE_CPU)), req->cpus, "CPUs",
                    fault) < 0 ||
        check_total(totals_round_up(bundle_list_total(request, RESOURCE_GPU)), req->gpus, "GPUs",
                    fault) < 0)
        return -1;
    return read_memory(req, fault);
}

void job_request_clear(struct job_request *req)
{
    bundle_list_clear(&req->request);
    FREE_NULL_LIST(req->other_gres);
}
