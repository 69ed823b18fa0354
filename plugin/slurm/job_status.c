/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/job_status.h"

#include <errno.h>
#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <stdio.h>
#include <sys/wait.h>

#include "plugin/slurm/compat.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/job.h"
#include "plugin/slurm/query.h"
#include "plugin/slurm/rpc.h"

static bool runs(const slurm_job_info_t *info)
{
    uint32_t state = info->job_state & JOB_STATE_BASE;

    if (info->preempt_time >= info->start_time && info->preempt_time)
        return false;
    return (state == JOB_RUNNING || state == JOB_SUSPENDED) && !(info->job_state & JOB_COMPLETING);
}

int job_status_load(struct job_status *job_status, uint32_t job, struct error *error)
{
    job_info_msg_t *reply = query_job(job, 0, error);

    *job_status = (struct job_status){0};
    if (!reply)
        return errno == ESRCH ? 0 : -1;
    for (uint32_t i = 0; i < reply->record_count; i++) {
        const slurm_job_info_t *info = &reply->job_array[i];

        if (info->job_id != job)
            continue;
        job_status->running = runs(info);
        job_status->batch = info->batch_flag;
        job_status->requeue = info->batch_flag && info->requeue;
        snprintf(job_status->batch_host, sizeof(job_status->batch_host), "%s",
                 info->batch_host ? info->batch_host : "");
        job_status->nodes = hosts_expand(info->nodes);
        break;
    }
    slurm_free_job_info_msg(reply);
    return 0;
}

void job_status_clear(struct job_status *job_status)
{
    json_decref(job_status->nodes);
    *job_status = (struct job_status){0};
}

static int ended(int result, uint32_t job, struct error *error)
{
    if (result == SLURM_SUCCESS || errno == ESLURM_ALREADY_DONE || errno == ESLURM_INVALID_JOB_ID)
        return 0;
    return error_set(error, "cannot end job %u: %s", job, slurm_strerror(errno));
}

int job_complete(uint32_t job, int exit_code, struct error *error)
{
    return ended(RPC(slurm_complete_job(COMPAT_JOB_REF(job), W_EXITCODE(exit_code, 0))), job,
                 error);
}

int job_complete_cancelled(uint32_t job, struct error *error)
{
    return ended(RPC(slurm_complete_job(COMPAT_JOB_REF(job), NO_VAL)), job, error);
}

int job_requeue_or_cancel(const struct job_status *job_status, uint32_t job, struct error *error)
{
    if (job_status->requeue && RPC(slurm_requeue(COMPAT_JOB(job), 0)) == SLURM_SUCCESS)
        return 0;
    return job_cancel(job, error);
}
