/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/job.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <slurm/slurm_errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/text/sanitize.h"
#include "common/text/units.h"
#include "plugin/slurm/compat.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/query.h"

int job_name_parse(struct job_name *parsed, const char *name, struct error *error)
{
    size_t length = strcspn(name, "_+");
    char digits[16];
    int64_t id;
    int64_t index = 0;

    snprintf(digits, sizeof(digits), "%.*s", (int)length, name);
    if (length >= sizeof(digits) || count_parse(digits, 1, INT32_MAX * INT64_C(2), &id, NULL) < 0 ||
        (name[length] && count_parse(name + length + 1, 0, INT32_MAX, &index, NULL) < 0)) {
        errno = EINVAL;
        return error_set(error,
                         "%s is not a job's id: write it as squeue does, like 42, 42_7 or 42+1",
                         SANITIZED(name, 48));
    }
    *parsed = (struct job_name){(uint32_t)id, name[length], (uint32_t)index};
    return 0;
}

static const job_info_t *find_by_name(const job_info_msg_t *info, const struct job_name *name)
{
    const job_info_t *pending = NULL;

    if (name->separator != '_')
        return query_find_job(info, name->id);
    for (uint32_t i = 0; i < info->record_count; i++) {
        const job_info_t *job = &info->job_array[i];

        if (job->array_job_id && job->array_task_id == name->index)
            return job;
        /* The elements that have not started share one record. */
        if (job->array_task_str)
            pending = job;
    }
    return pending;
}

static enum job_phase phase_of(const job_info_t *info)
{
    switch (info->job_state & JOB_STATE_BASE) {
    case JOB_PENDING:
        return JOB_IS_PENDING;
    case JOB_RUNNING:
        return JOB_IS_RUNNING;
    case JOB_SUSPENDED:
        return JOB_IS_SUSPENDED;
    default:
        return JOB_IS_OVER;
    }
}

static void fill_job(struct job *job, const job_info_t *info)
{
    *job = (struct job){
        .identity = {.job = info->job_id, .restarts = info->restart_cnt, .uid = info->user_id},
        .submitted = info->submit_time * SECOND,
        .phase = phase_of(info),
        .suspended = info->suspend_time * SECOND,
        .batch = info->batch_flag,
    };
    snprintf(job->identity.cluster, sizeof(job->identity.cluster), "%s", conf_cluster());
    snprintf(job->batch_host, HOST_MAX, "%s", info->batch_host ? info->batch_host : "");
    snprintf(job->alloc_host, HOST_MAX, "%s", info->alloc_node ? info->alloc_node : "");
    if (info->array_job_id && info->array_task_id != NO_VAL)
        snprintf(job->label, sizeof(job->label), "%" PRIu32 "_%" PRIu32, info->array_job_id,
                 info->array_task_id);
    else
        snprintf(job->label, sizeof(job->label), "%" PRIu32, info->job_id);
}

int job_load(struct job *job, const char *name, struct error *error)
{
    struct job_name wanted = {0};

    if (job_name_parse(&wanted, name, error) < 0)
        return -1;
    for (;;) {
        job_info_msg_t *info = query_job(wanted.id, 0, error);

        if (!info)
            return -1;

        const job_info_t *found = find_by_name(info, &wanted);
        uint32_t leader = found && found->het_job_id != found->job_id ? found->het_job_id : 0;
        bool missing = !found;

        if (found && !leader)
            fill_job(job, found);
        slurm_free_job_info_msg(info);
        if (missing) {
            errno = ESRCH;
            return error_set(error, "Slurm knows no job %s", name);
        }
        if (!leader)
            return 0;
        wanted = (struct job_name){.id = leader};
    }
}

static bool is_running(const job_info_t *info)
{
    bool preempted = info->preempt_time && info->preempt_time >= info->start_time;

    return (phase_of(info) == JOB_IS_RUNNING || phase_of(info) == JOB_IS_SUSPENDED) &&
           !(info->job_state & JOB_COMPLETING) && !preempted;
}

int job_status_load(struct job_status *status, uint32_t job, struct error *error)
{
    job_info_msg_t *reply = query_job(job, 0, error);
    const job_info_t *info = query_find_job(reply, job);

    *status = (struct job_status){0};
    if (!reply)
        return errno == ESRCH ? 0 : -1;
    if (info) {
        status->running = is_running(info);
        status->batch = info->batch_flag;
        status->requeue = info->batch_flag && info->requeue;
        snprintf(status->batch_host, HOST_MAX, "%s", info->batch_host ? info->batch_host : "");
        status->nodes = hosts_expand(info->nodes);
    }
    slurm_free_job_info_msg(reply);
    return 0;
}

void job_status_clear(struct job_status *status)
{
    json_decref(status->nodes);
    *status = (struct job_status){0};
}

char *job_read_comment(uint32_t job, struct error *error)
{
    job_info_msg_t *info = query_job(job, 0, error);

    if (!info)
        return NULL;

    const job_info_t *found = query_find_job(info, job);
    char *comment = found ? strdup(found->comment ? found->comment : "") : NULL;

    if (!comment)
        error_set(error, "cannot read the Comment of job %" PRIu32, job);
    slurm_free_job_info_msg(info);
    return comment;
}

int job_write_comment(uint32_t job, const char *comment, struct error *error)
{
    job_desc_msg_t update;

    slurm_init_job_desc_msg(&update);
    COMPAT_JOB_ID(update) = job; /* a numeric id means one element of an array, not all */
    update.comment = (char *)comment;
    if (RPC(slurm_update_job(&update)) != SLURM_SUCCESS)
        return error_set(error, "cannot write the Comment of job %" PRIu32 ": %s", job,
                         slurm_strerror(errno));
    return 0;
}

static int check_ended(int result, uint32_t job, struct error *error)
{
    if (result == SLURM_SUCCESS || errno == ESLURM_ALREADY_DONE || errno == ESLURM_INVALID_JOB_ID)
        return 0;
    return error_set(error, "cannot end job %" PRIu32 ": %s", job, slurm_strerror(errno));
}

int job_complete(uint32_t job, int exit_code, struct error *error)
{
    return check_ended(RPC(slurm_complete_job(COMPAT_JOB_REF(job), W_EXITCODE(exit_code, 0))), job,
                       error);
}

int job_complete_cancelled(uint32_t job, struct error *error)
{
    return check_ended(RPC(slurm_complete_job(COMPAT_JOB_REF(job), NO_VAL)), job, error);
}

int job_cancel(uint32_t job, struct error *error)
{
    return check_ended(RPC(slurm_kill_job(COMPAT_JOB(job), SIGKILL, 0)), job, error);
}

int job_requeue_or_cancel(const struct job_status *status, uint32_t job, struct error *error)
{
    if (status->requeue && RPC(slurm_requeue(COMPAT_JOB(job), 0)) == SLURM_SUCCESS)
        return 0;
    return job_cancel(job, error);
}

json_t *job_srun_hosts(uint32_t job)
{
    job_step_info_response_msg_t *info = query_steps(job, NULL);
    json_t *hosts = json_object();

    for (uint32_t i = 0; info && i < info->job_step_count; i++) {
        const job_step_info_t *step = &info->job_steps[i];

        if (step->srun_pid && step->srun_host)
            json_object_set_new(hosts, step->srun_host, json_true());
    }
    slurm_free_job_step_info_response_msg(info);
    return hosts;
}

json_t *job_list_running(uid_t uid)
{
    job_info_msg_t *info = query_jobs_of(uid, NULL);
    json_t *ids = json_object();

    for (uint32_t i = 0; info && i < info->record_count; i++) {
        uint32_t leader = info->job_array[i].het_job_id;
        struct job job;

        fill_job(&job, &info->job_array[i]);
        if ((job.phase == JOB_IS_RUNNING || job.phase == JOB_IS_SUSPENDED) &&
            (!leader || leader == job.identity.job))
            json_object_set_new(ids, job.label, json_integer(job.identity.restarts));
    }
    slurm_free_job_info_msg(info);
    return ids;
}

uint32_t job_of_salloc(pid_t session, int64_t since, struct error *error)
{
    job_info_msg_t *info = query_jobs_of(getuid(), error);
    uint32_t found = 0;
    int count = 0;

    if (!info)
        return 0;
    for (const job_info_t *job = info->job_array; job < info->job_array + info->record_count;
         job++) {
        if (!job->batch_flag && job->alloc_sid == (uint32_t)session &&
            hosts_is_local(job->alloc_node) && job->submit_time >= since / SECOND &&
            phase_of(job) == JOB_IS_RUNNING &&
            (!job->het_job_id || job->het_job_id == job->job_id)) {
            found = job->job_id;
            count++;
        }
    }
    slurm_free_job_info_msg(info);
    if (count != 1)
        error_set(error, "cannot tell which job this salloc --no-shell has made");
    return count == 1 ? found : 0;
}
