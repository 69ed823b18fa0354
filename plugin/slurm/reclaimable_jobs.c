/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/slurm/reclaimable_jobs.h"

#include <stdlib.h>

#include "common/scheduler/lease_mark.h"
#include "plugin/slurm/allocation.h"
#include "plugin/slurm/query.h"
#include "plugin/slurm/scheduler_features.h"

static void add_amounts(struct offer *to, const struct offer *from)
{
    to->amounts[RESOURCE_CPU] += from->amounts[RESOURCE_CPU];
    to->amounts[RESOURCE_MEM] += from->amounts[RESOURCE_MEM];
    offer_set_gpus(to, to->amounts[RESOURCE_GPU] + from->amounts[RESOURCE_GPU]);
}

/* A job that has ended meanwhile adds nothing. */
static void add_component(struct offers *held, uint32_t job)
{
    struct offers component = {0};

    if (allocation_load(job, &component, NULL) < 0)
        offers_clear(&component);
    for (const struct offer *from = component.nodes; from < component.nodes + component.count;
         from++) {
        int n = offers_find(held, from->node);
        struct offer *to = n < 0 ? offers_add(held, from->node, NULL) : &held->nodes[n];

        if (to)
            add_amounts(to, from);
    }
    offers_clear(&component);
}

static bool has_expired(const job_info_t *job, struct lease_mark *mark)
{
    return (job->job_state & JOB_STATE_BASE) == JOB_RUNNING &&
           (!job->het_job_id || job->het_job_id == job->job_id) &&
           lease_mark_read(mark, job->comment) && mark->restarts == job->restart_cnt;
}

static int compare_expiries(const void *left, const void *right)
{
    const struct reclaimable_job *a = left;
    const struct reclaimable_job *b = right;

    if (a->since != b->since)
        return a->since < b->since ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

static void collect(struct reclaimable_jobs *expired, const job_info_msg_t *info)
{
    const job_info_t *end = info->job_array + info->record_count;
    struct lease_mark mark;

    for (const job_info_t *job = info->job_array; job < end; job++) {
        if (!has_expired(job, &mark))
            continue;

        struct reclaimable_job *found = &expired->jobs[expired->count++];

        *found = (struct reclaimable_job){.id = job->job_id, .since = mark.since};
        add_component(&found->held, job->job_id);
        for (const job_info_t *component = info->job_array; job->het_job_id && component < end;
             component++) {
            if (component != job && component->het_job_id == job->job_id)
                add_component(&found->held, component->job_id);
        }
    }
    qsort(expired->jobs, expired->count, sizeof(*expired->jobs), compare_expiries);
}

int reclaimable_jobs_load(struct reclaimable_jobs *expired, struct error *error)
{
    expired->reclaimable = scheduler_features_load().reclaim;
    if (!expired->reclaimable)
        return 0;

    job_info_msg_t *info = query_jobs(error);

    if (!info)
        return -1;
    expired->jobs = calloc(info->record_count + 1, sizeof(*expired->jobs));
    if (expired->jobs)
        collect(expired, info);
    slurm_free_job_info_msg(info);
    return expired->jobs ? 0 : error_set(error, "cannot hold the jobs: memory ran out");
}

void reclaimable_jobs_clear(struct reclaimable_jobs *expired)
{
    for (size_t i = 0; i < expired->count; i++)
        offers_clear(&expired->jobs[i].held);
    free(expired->jobs);
    *expired = (struct reclaimable_jobs){0};
}

void reclaimable_jobs_release(const struct reclaimable_jobs *expired, const bool *reclaimed,
                              struct offers *offers)
{
    for (size_t i = 0; i < expired->count; i++) {
        const struct offers *held = &expired->jobs[i].held;

        for (uint32_t h = 0; reclaimed[i] && h < held->count; h++) {
            int n = offers_find(offers, held->nodes[h].node);

            if (n >= 0)
                add_amounts(&offers->nodes[n], &held->nodes[h]);
        }
    }
}
