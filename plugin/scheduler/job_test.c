/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/scheduler/job_test.h"

select_job_test *job_test_stock_function;

int job_test_stock(const struct job_test *test)
{
    return job_test_stock_function(test->job, test->nodes, test->min_nodes, test->max_nodes,
                                   test->req_nodes, test->mode, test->candidates, test->preemptees,
                                   EXTRA_ARGS_PASSED(test->extra));
}

bool job_test_would_start(const struct job_test *test, bitstr_t *nodes, list_t *gone)
{
    job_record_t *job = test->job;
    uint64_t flags = job->bit_flags;
    time_t start_time = job->start_time;
    struct job_test probe = {.job = job,
                             .nodes = nodes,
                             .min_nodes = test->min_nodes,
                             .max_nodes = test->max_nodes,
                             .req_nodes = test->req_nodes,
                             .mode = SELECT_MODE_WILL_RUN,
                             .candidates = gone,
                             .extra = EXTRA_ARGS_FOR_NOW(test->extra)};

    job->bit_flags |= TEST_NOW_ONLY;

    bool starts = job_test_starts(&probe, job_test_stock(&probe));

    job->bit_flags = flags;
    job->start_time = start_time;
    return starts;
}

bool job_test_starts(const struct job_test *test, int result)
{
    if (result != SLURM_SUCCESS || test->mode == SELECT_MODE_TEST_ONLY)
        return false;
    return test->mode == SELECT_MODE_RUN_NOW || test->job->start_time <= time(NULL);
}

void job_test_reset(const struct job_test *test, bitstr_t *nodes)
{
    bit_copybits(test->nodes, nodes);
    if (test->preemptees)
        FREE_NULL_LIST(*test->preemptees);
}

/* The job is held because rejecting it at submission could only say that no such nodes exist. */
int job_test_hold(const struct job_test *test, const char *reason)
{
    job_record_t *job = test->job;

    if (job->priority != 0)
        info("mesh: JobId=%u is held: %s", job->job_id, reason);
    job->priority = 0;
    job->state_reason = WAIT_HELD;
    xfree(job->state_desc);
    job->state_desc = xstrdup_printf("mesh: %s", reason);
    last_job_update = time(NULL);
    return test->mode == SELECT_MODE_TEST_ONLY ? SLURM_SUCCESS : SLURM_ERROR;
}
