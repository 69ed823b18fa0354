/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/query.h"

#include <errno.h>
#include <inttypes.h>
#include <slurm/slurm_errno.h>

#include "plugin/slurm/compat.h"

/* Without SHOW_LOCAL, libslurm first makes another call to ask for the federation. */
#define SHOW_HERE (SHOW_ALL | SHOW_LOCAL)

static bool succeeded(int result, const char *subject, struct error *error)
{
    if (result != SLURM_SUCCESS)
        error_set(error, "cannot ask Slurm about %s: %s", subject, slurm_strerror(errno));
    return result == SLURM_SUCCESS;
}

job_info_msg_t *query_job(uint32_t id, uint16_t flags, struct error *error)
{
    job_info_msg_t *reply = NULL;

    if (RPC(slurm_load_job(&reply, COMPAT_JOB(id), SHOW_HERE | flags)) == SLURM_SUCCESS)
        return reply;

    bool unknown = errno == ESLURM_INVALID_JOB_ID;

    error_set(error, "cannot ask Slurm about job %" PRIu32 ": %s", id, slurm_strerror(errno));
    errno = unknown ? ESRCH : EIO;
    return NULL;
}

const job_info_t *query_find_job(const job_info_msg_t *reply, uint32_t id)
{
    for (uint32_t i = 0; reply && i < reply->record_count; i++) {
        if (reply->job_array[i].job_id == id)
            return &reply->job_array[i];
    }
    return NULL;
}

job_info_msg_t *query_jobs(struct error *error)
{
    job_info_msg_t *reply = NULL;

    return succeeded(RPC(slurm_load_jobs(0, &reply, SHOW_HERE)), "the jobs", error) ? reply : NULL;
}

job_info_msg_t *query_jobs_of(uid_t uid, struct error *error)
{
    job_info_msg_t *reply = NULL;

    return succeeded(RPC(slurm_load_job_user(&reply, uid, SHOW_HERE)), "your jobs", error) ? reply
                                                                                           : NULL;
}

job_step_info_response_msg_t *query_steps(uint32_t job, struct error *error)
{
    job_step_info_response_msg_t *reply = NULL;

    return succeeded(RPC(compat_load_steps(job, &reply, SHOW_HERE)), "the job's steps", error)
               ? reply
               : NULL;
}

node_info_msg_t *query_nodes(struct error *error)
{
    node_info_msg_t *reply = NULL;

    return succeeded(RPC(slurm_load_node(0, &reply, SHOW_HERE | SHOW_DETAIL)), "the nodes", error)
               ? reply
               : NULL;
}

partition_info_msg_t *query_partitions(struct error *error)
{
    partition_info_msg_t *reply = NULL;

    return succeeded(RPC(slurm_load_partitions(0, &reply, SHOW_HERE)), "the partitions", error)
               ? reply
               : NULL;
}

slurm_conf_t *query_conf(struct error *error)
{
    slurm_conf_t *reply = NULL;

    return succeeded(RPC(slurm_load_ctl_conf(0, &reply)), "its configuration", error) ? reply
                                                                                      : NULL;
}
