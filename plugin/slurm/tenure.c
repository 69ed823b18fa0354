/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/tenure.h"

#include <errno.h>
#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <stdio.h>
#include <sys/wait.h>

#include "plugin/slurm/hosts.h"
#include "plugin/slurm/job.h"
#include "plugin/slurm/query.h"
#include "plugin/slurm/rpc.h"
#include "plugin/slurm/version.h"

static bool runs(const slurm_job_info_t *info)
{
    uint32_t state = info->job_state & JOB_STATE_BASE;

    if (info->preempt_time >= info->start_time && info->preempt_time)
        return false;
    return (state == JOB_RUNNING || state == JOB_SUSPENDED) && !(info->job_state & JOB_COMPLETING);
}

int tenure_load(struct tenure *tenure, uint32_t job, struct error *error)
{
    job_info_msg_t *reply = query_job(job, 0, error);

    *tenure = (struct tenure){0};
    if (!reply)
        return errno == ESRCH ? 0 : -1;
    for (uint32_t i = 0; i < reply->record_count; i++) {
        const slurm_job_info_t *info = &reply->job_array[i];

        if (info->job_id != job)
            continue;
        tenure->running = runs(info);
        tenure->batch = info->batch_flag;
        tenure->requeue = info->batch_flag && info->requeue;
        snprintf(tenure->batch_host, sizeof(tenure->batch_host), "%s",
                 info->batch_host ? info->batch_host : "");
        tenure->nodes = hosts_expand(info->nodes);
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

static int ended(int result, uint32_t job, struct error *error)
{
    if (result == SLURM_SUCCESS || errno == ESLURM_ALREADY_DONE || errno == ESLURM_INVALID_JOB_ID)
        return 0;
    return error_set(error, "cannot end job %u: %s", job, slurm_strerror(errno));
}

int tenure_complete(uint32_t job, int exit_code, struct error *error)
{
    return ended(RPC(slurm_complete_job(VERSION_JOB_REF(job), W_EXITCODE(exit_code, 0))), job,
                 error);
}

int tenure_cancel(uint32_t job, struct error *error)
{
    return ended(RPC(slurm_complete_job(VERSION_JOB_REF(job), NO_VAL)), job, error);
}

int tenure_abandon(const struct tenure *tenure, uint32_t job, struct error *error)
{
    if (tenure->requeue && RPC(slurm_requeue(VERSION_JOB(job), 0)) == SLURM_SUCCESS)
        return 0;
    return job_cancel(job, error);
}
