/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/tenure.h"

#include <errno.h>
#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "plugin/slurm/conf.h"
#include "plugin/slurm/version.h"

json_t *tenure_expand(const char *hostlist)
{
    conf_load();

    json_t *names = json_array();
    hostlist_ptr hosts = slurm_hostlist_create(hostlist);

    if (!hosts)
        return names;
    for (char *name; (name = slurm_hostlist_shift(hosts)); free(name))
        json_array_append_new(names, json_string(name));
    slurm_hostlist_destroy(hosts);
    return names;
}

static bool runs(const slurm_job_info_t *info)
{
    uint32_t state = info->job_state & JOB_STATE_BASE;

    if (info->preempt_time >= info->start_time && info->preempt_time)
        return false;
    return (state == JOB_RUNNING || state == JOB_SUSPENDED) && !(info->job_state & JOB_COMPLETING);
}

int tenure_load(struct tenure *tenure, uint32_t job, struct error *error)
{
    job_info_msg_t *reply = NULL;

    conf_load();
    *tenure = (struct tenure){0};
    if (slurm_load_job(&reply, VERSION_JOB(job), SHOW_ALL) != SLURM_SUCCESS) {
        if (errno == ESLURM_INVALID_JOB_ID)
            return 0;
        return error_set(error, "cannot ask Slurm about job %u: %s", job, slurm_strerror(errno));
    }
    for (uint32_t i = 0; i < reply->record_count; i++) {
        const slurm_job_info_t *info = &reply->job_array[i];

        if (info->job_id != job)
            continue;
        tenure->running = runs(info);
        tenure->batch = info->batch_flag;
        tenure->requeue = info->batch_flag && info->requeue;
        snprintf(tenure->batch_host, sizeof(tenure->batch_host), "%s",
                 info->batch_host ? info->batch_host : "");
        tenure->nodes = tenure_expand(info->nodes);
        break;
    }
    slurm_free_job_info_msg(reply);
    return 0;
}

void tenure_clear(struct tenure *tenure)
{
    json_decref(tenure->nodes);
    *tenure = (struct tenure){0};
}

bool tenure_has(const struct tenure *tenure, const char *node)
{
    for (size_t i = 0; i < json_array_size(tenure->nodes); i++) {
        if (strcmp(json_string_value(json_array_get(tenure->nodes, i)), node) == 0)
            return true;
    }
    return false;
}

static int ended(int result, uint32_t job, struct error *error)
{
    if (result == SLURM_SUCCESS || errno == ESLURM_ALREADY_DONE || errno == ESLURM_INVALID_JOB_ID)
        return 0;
    return error_set(error, "cannot end job %u: %s", job, slurm_strerror(errno));
}

int tenure_complete(uint32_t job, int exit_code, struct error *error)
{
    conf_load();
    return ended(slurm_complete_job(VERSION_JOB_REF(job), W_EXITCODE(exit_code, 0)), job, error);
}

int tenure_cancel(uint32_t job, struct error *error)
{
    conf_load();
    return ended(slurm_complete_job(VERSION_JOB_REF(job), NO_VAL), job, error);
}

int tenure_abandon(const struct tenure *tenure, uint32_t job, struct error *error)
{
    conf_load();
    if (tenure->requeue && slurm_requeue(VERSION_JOB(job), 0) == SLURM_SUCCESS)
        return 0;
    return ended(slurm_kill_job(VERSION_JOB(job), SIGKILL, 0), job, error);
}
