/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/allocation.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <slurm/slurm_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/os/spawn.h"
#include "common/text/units.h"
#include "common/wire/field.h"
#include "plugin/slurm/compat.h"
#include "plugin/slurm/details.h"
#include "plugin/slurm/gres.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/query.h"
#include "plugin/slurm/rpc.h"
#include "plugin/slurm/usage.h"

#define SCONTROL_TIMEOUT (30 * SECOND)
#define SCONTROL_OUTPUT_MAX (64 << 20)

/* The scontrol that was installed with our libslurm, if it lies in the usual place. A job's PATH
 * may have none, or that of another release. */
static void find_scontrol(char path[PATH_MAX])
{
    Dl_info library;
    const char *slash =
        dladdr((void *)slurm_load_job, &library) ? strrchr(library.dli_fname, '/') : NULL;

    if (slash)
        snprintf(path, PATH_MAX, "%.*s/../bin/scontrol", (int)(slash - library.dli_fname),
                 library.dli_fname);
    if (!slash || access(path, X_OK) < 0)
        snprintf(path, PATH_MAX, "scontrol");
}

static int read_details(uint32_t job, struct offers *offers, struct error *error)
{
    struct text output = {0};
    char id[16];
    char scontrol[PATH_MAX];
    char *argv[] = {"/usr/bin/env", scontrol, "--all", "--details", "show", "job", id, NULL};
    int result;

    find_scontrol(scontrol);
    snprintf(id, sizeof(id), "%" PRIu32, job);

    /* A caller that ignores SIGCHLD gets no status, and the text says enough. */
    if (spawn_capture(argv, false, SCONTROL_TIMEOUT, SCONTROL_OUTPUT_MAX, &output) < 0 &&
        errno != ECHILD)
        result =
            errno == ETIMEDOUT
                ? error_set(error, "scontrol showed nothing of job %s in %s: see scontrol ping", id,
                            duration_format(SCONTROL_TIMEOUT).text)
                : error_errno(error, "cannot run scontrol");
    else if (output.failed || output.length >= SCONTROL_OUTPUT_MAX)
        result = error_set(error, "cannot hold what scontrol shows of job %s", id);
    else
        result = details_read(text_string(&output), job, offers, error);
    text_clear(&output);
    return result;
}

/* Where Slurm does not hand out memory, a job may use all that its nodes have. */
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
                details_memory(node->real_memory - node->mem_spec_limit);
    }
    slurm_free_node_info_msg(info);
    return 0;
}

/* Up to 24.05, scontrol --details crashes where the nodes are hidden, and libslurm can tell. */
#ifdef HAVE_SLURM_CPUS_ON_NODE
static int read_hidden(const job_info_t *job, struct offers *offers, struct error *error)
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
            offer->amounts[RESOURCE_MEM] =
                details_memory(job->pn_min_memory & MEM_PER_CPU ? memory * (uint64_t)cpus : memory);
        }
        if (offer && n < job->gres_detail_cnt)
            offer_set_gpus(offer, gres_count_gpus(job->gres_detail_str[n]) * AMOUNT_ONE);
        result = offer ? 0 : -1;
    }
    json_decref(nodes);
    return result;
}
#else
/* scontrol then takes each core for one CPU. */
static int read_hidden(const job_info_t *job, struct offers *offers, struct error *error)
{
    int64_t cores = 0;

    if (read_details(job->job_id, offers, error) < 0)
        return -1;
    for (uint32_t n = 0; n < offers->count; n++)
        cores += offers->nodes[n].amounts[RESOURCE_CPU] / AMOUNT_ONE;
    for (uint32_t n = 0; cores > 0 && job->num_cpus % cores == 0 && n < offers->count; n++)
        offers->nodes[n].amounts[RESOURCE_CPU] *= MAX(job->num_cpus / cores, 1);
    return 0;
}
#endif

/* Under PrivateData=nodes. Memory that Slurm does not hand out has no limit that we could know. */
static int load_hidden(uint32_t job, struct offers *offers, struct error *error)
{
    job_info_msg_t *info = query_job(job, SHOW_DETAIL, error);
    int result = info ? 0 : -1;

    for (uint32_t i = 0; result == 0 && i < info->record_count; i++) {
        if (info->job_array[i].job_id == job)
            result = read_hidden(&info->job_array[i], offers, error);
    }
    if (info)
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
    if ((usage_nodes_are_private() ? load_hidden : read_details)(job, offers, error) < 0)
        return -1;
    if (offers->count == 0)
        return error_set(error, "job %" PRIu32 " has no nodes: it is not running", job);
    return add_unmanaged_memory(offers, error);
}

static void add_job_gpus(json_t *gpus, const job_info_t *job)
{
    json_t *nodes = hosts_expand(job->nodes);

    for (uint32_t n = 0; n < job->gres_detail_cnt && n < json_array_size(nodes); n++) {
        struct rankset devices = {0};

        gres_add_devices(&devices, job->gres_detail_str[n]);
        if (devices.count)
            json_object_set_new(gpus, json_string_value(json_array_get(nodes, n)),
                                field_from_ranks(&devices));
        rankset_clear(&devices);
    }
    json_decref(nodes);
}

json_t *allocation_gpus(uint32_t job, struct error *error)
{
    job_info_msg_t *info = query_job(job, SHOW_DETAIL, error);

    if (!info)
        return NULL;

    json_t *gpus = json_object();

    for (uint32_t i = 0; i < info->record_count; i++) {
        if (info->job_array[i].job_id == job)
            add_job_gpus(gpus, &info->job_array[i]);
    }
    slurm_free_job_info_msg(info);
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

        /* A step that waits to start may need any node. */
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
        const job_info_t *part = &info->job_array[i];

        if ((part->job_id == job || part->het_job_id == job) &&
            add_busy_nodes(busy, part, error) < 0) {
            json_decref(busy);
            busy = NULL;
        }
    }
    if (info)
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

void allocation_tell(uint32_t job, const char *line)
{
    RPC(slurm_notify_job(COMPAT_JOB(job), (char *)line));
}
