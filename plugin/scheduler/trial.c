/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/trial.h"

select_job_test *trial_stock_function;

int trial_stock(const struct trial *trial)
{
    return trial_stock_function(trial->job, trial->nodes, trial->min_nodes, trial->max_nodes,
                                trial->req_nodes, trial->mode, trial->candidates, trial->victims,
                                FENCES_PASSED(trial->fences));
}

bool trial_would_start(const struct trial *trial, bitstr_t *nodes, list_t *gone)
{
    job_record_t *job = trial->job;
    uint64_t flags = job->bit_flags;
    time_t start_time = job->start_time;
    struct trial probe = {.job = job,
                          .nodes = nodes,
                          .min_nodes = trial->min_nodes,
                          .max_nodes = trial->max_nodes,
                          .req_nodes = trial->req_nodes,
                          .mode = SELECT_MODE_WILL_RUN,
                          .candidates = gone,
                          .fences = FENCES_FOR_NOW(trial->fences)};

    job->bit_flags |= TEST_NOW_ONLY;

    bool starts = trial_starts(&probe, trial_stock(&probe));

    job->bit_flags = flags;
    job->start_time = start_time;
    return starts;
}

bool trial_starts(const struct trial *trial, int answer)
{
    if (answer != SLURM_SUCCESS || trial->mode == SELECT_MODE_TEST_ONLY)
        return false;
    return trial->mode == SELECT_MODE_RUN_NOW || trial->job->start_time <= time(NULL);
}

void trial_retract(const struct trial *trial, bitstr_t *nodes)
{
    bit_copybits(trial->nodes, nodes);
    if (trial->victims)
        FREE_NULL_LIST(*trial->victims);
}

/* A refusal at submission could only say that no such nodes exist. */
int trial_hold(const struct trial *trial, const char *reason)
{
    job_record_t *job = trial->job;

    if (job->priority != 0)
        info("mesh: JobId=%u is held: %s", job->job_id, reason);
    job->priority = 0;
    job->state_reason = WAIT_HELD;
    xfree(job->state_desc);
    job->state_desc = xstrdup_printf("mesh: %s", reason);
    last_job_update = time(NULL);
    return trial->mode == SELECT_MODE_TEST_ONLY ? SLURM_SUCCESS : SLURM_ERROR;
}
