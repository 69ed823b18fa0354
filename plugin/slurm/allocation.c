/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/allocation.h"

#include <errno.h>
#include <inttypes.h>
#include <slurm/slurm_errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/wire/field.h"
#include "plugin/slurm/compat.h"
#include "plugin/slurm/gres.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/query.h"
#include "plugin/slurm/scontrol.h"

/* Where Slurm does not allocate memory, a job may use all the memory of its nodes. */
static int add_unmanaged_memory(struct offers *offers, struct error *error)
{
    if (offers->nodes[0].amounts[RESOURCE_MEM] > 0)
        return 0;

    node_info_msg_t *info = query_nodes(error);

    if (!info)
        return -1;
    for (uint32_t i = 0; i < info->record_count; i++) {
        const node_info_t *node = &info->node_array[i];
        int n = node->name ? offers_find(offers, node->name) : -1;

        if (n >= 0)
            offers->nodes[n].amounts[RESOURCE_MEM] =
                gres_memory_amount(node->real_memory - node->mem_spec_limit);
    }
    slurm_free_node_info_msg(info);
    return 0;
}

/* Up to 24.05, scontrol --details crashes under PrivateData=nodes, but libslurm has the counts. */
#ifdef HAVE_SLURM_CPUS_ON_NODE
static int read_private(const job_info_t *job, struct offers *offers, struct error *error)
{
    json_t *nodes = hosts_expand(job->nodes);
    uint64_t memory = job->pn_min_memory & ~MEM_PER_CPU;
    int result = 0;

    for (uint32_t n = 0; result == 0 && n < json_array_size(nodes); n++) {
        struct offer *offer =
            offers_add(offers, json_string_value(json_array_get(nodes, n)), error);
        int cpus = MAX(slurm_job_cpus_allocated_on_node_id(job->job_resrcs, (int)n), 0);

        if (offer) {
            offer->amounts[RESOURCE_CPU] = cpus * AMOUNT_ONE;
            offer->amounts[RESOURCE_MEM] = gres_memory_amount(
                job->pn_min_memory & MEM_PER_CPU ? memory * (uint64_t)cpus : memory);
        }
        if (offer && n < job->gres_detail_cnt)
            offer_set_gpus(offer, gres_count_gpus(job->gres_detail_str[n]) * AMOUNT_ONE);
        result = offer ? 0 : -1;
    }
    json_decref(nodes);
    return result;
}
#else
/* Under PrivateData=nodes, scontrol counts each core as one CPU, so scale the counts up. */
static int read_private(const job_info_t *job, struct offers *offers, struct error *error)
{
    int64_t cores = 0;

    if (scontrol_load_job(job->job_id, offers, error) < 0)
        return -1;
    for (uint32_t n = 0; n < offers->count; n++)
        cores += offers->nodes[n].amounts[RESOURCE_CPU] / AMOUNT_ONE;
    for (uint32_t n = 0; cores > 0 && job->num_cpus % cores == 0 && n < offers->count; n++)
        offers->nodes[n].amounts[RESOURCE_CPU] *= MAX(job->num_cpus / cores, 1);
    return 0;
}
#endif

/* Under PrivateData=nodes the nodes' sizes are unknown, so unmanaged memory is unlimited. */
static int load_private(uint32_t job, struct offers *offers, struct error *error)
{
    job_info_msg_t *info = query_job(job, SHOW_DETAIL, error);
    const job_info_t *found = query_find_job(info, job);
    int result = found ? read_private(found, offers, error) : info ? 0 : -1;

    slurm_free_job_info_msg(info);
    for (uint32_t n = 0; n < offers->count; n++) {
        if (offers->nodes[n].amounts[RESOURCE_MEM] == 0)
            offers->nodes[n].amounts[RESOURCE_MEM] = AMOUNT_MAX;
    }
    return result;
}

int allocation_load(uint32_t job, struct offers *offers, struct error *error)
{
    offers_clear(offers);
    if ((conf_nodes_are_private() ? load_private : scontrol_load_job)(job, offers, error) < 0)
        return -1;
    if (offers->count == 0)
        return error_set(error, "job %" PRIu32 " has no nodes: it is not running", job);
    return add_unmanaged_memory(offers, error);
}

json_t *allocation_gpus(uint32_t job, struct error *error)
{
    job_info_msg_t *reply = query_job(job, SHOW_DETAIL, error);
    const job_info_t *info = query_find_job(reply, job);
    json_t *nodes = info ? hosts_expand(info->nodes) : NULL;
    json_t *gpus = reply ? json_object() : NULL;

    for (uint32_t n = 0; info && n < info->gres_detail_cnt && n < json_array_size(nodes); n++) {
        struct rankset devices = {0};

        gres_add_devices(&devices, info->gres_detail_str[n]);
        if (devices.count)
            json_object_set_new(gpus, json_string_value(json_array_get(nodes, n)),
                                field_from_ranks(&devices));
        rankset_clear(&devices);
    }
    json_decref(nodes);
    slurm_free_job_info_msg(reply);
    return gpus;
}

static int add_busy_nodes(json_t *busy, const job_info_t *job, struct error *error)
{
    if ((job->job_state & JOB_STATE_BASE) != JOB_RUNNING || (job->job_state & JOB_CONFIGURING)) {
        hosts_add(busy, job->nodes);
        return 0;
    }

    job_step_info_response_msg_t *info = query_steps(job->job_id, error);

    if (!info)
        return -1;
    for (uint32_t i = 0; i < info->job_step_count; i++) {
        const job_step_info_t *step = &info->job_steps[i];

        /* A pending step may need any node. */
        if (step->step_id.step_id == SLURM_PENDING_STEP)
            hosts_add(busy, job->nodes);
        else if (step->step_id.step_id <= SLURM_MAX_NORMAL_STEP_ID &&
                 step->step_id.job_id == job->job_id)
            hosts_add(busy, step->nodes);
    }
    slurm_free_job_step_info_response_msg(info);
    return 0;
}

json_t *allocation_busy_nodes(uint32_t job, struct error *error)
{
    job_info_msg_t *info = query_job(job, 0, error);
    json_t *busy = info ? json_object() : NULL;

    for (uint32_t i = 0; busy && i < info->record_count; i++) {
        const job_info_t *component = &info->job_array[i];

        if ((component->job_id == job || component->het_job_id == job) &&
            add_busy_nodes(busy, component, error) < 0) {
            json_decref(busy);
            busy = NULL;
        }
    }
    slurm_free_job_info_msg(info);
    return busy;
}

enum shrinking allocation_shrinking(void)
{
    if (COMPAT_SHRINKS_WITHOUT_DBD)
        return SHRINKING_WORKS;

    slurm_conf_t *conf = query_conf(NULL);

    if (!conf)
        return SHRINKING_UNKNOWN;

    bool works = conf->accounting_storage_type && strstr(conf->accounting_storage_type, "slurmdbd");

    compat_free_conf(conf);
    return works ? SHRINKING_WORKS : SHRINKING_LOCKS_JOB;
}

int allocation_shrink(uint32_t job, const char *keep, struct error *error)
{
    job_desc_msg_t update;

    slurm_init_job_desc_msg(&update);
    COMPAT_JOB_ID(update) = job;
    update.req_nodes = (char *)keep;
    if (RPC(slurm_update_job(&update)) == SLURM_SUCCESS)
        return 0;

    bool final = errno == ESLURM_NOT_SUPPORTED || errno == ESLURM_ACCESS_DENIED;

    error_set(error, "Slurm refused to shrink the job: %s", slurm_strerror(errno));
    errno = final ? ENOTSUP : EIO;
    return -1;
}

void allocation_notify(uint32_t job, const char *line)
{
    RPC(slurm_notify_job(COMPAT_JOB(job), (char *)line));
}
