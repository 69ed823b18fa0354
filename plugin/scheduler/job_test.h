/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/scheduler/compat.h"

/* The arguments of one select_p_job_test call: can this job run on some of these nodes ever
 * (SELECT_MODE_TEST_ONLY), at some time (WILL_RUN), or now (RUN_NOW)? A test returns SLURM_SUCCESS
 * or an error, narrows `nodes`, and writes to the job. */
struct job_test {
    job_record_t *job;
    bitstr_t *nodes;
    uint32_t min_nodes;
    uint32_t max_nodes;
    uint32_t req_nodes;
    uint16_t mode;
    list_t *candidates;  /* the jobs that it may preempt, or NULL */
    list_t **preemptees; /* receives the jobs that it must preempt; may be NULL */
    struct extra_args extra;
    bool optional; /* the job starts even if this test fails */
};

typedef int select_job_test(job_record_t *job, bitstr_t *nodes, uint32_t min_nodes,
                            uint32_t max_nodes, uint32_t req_nodes, uint16_t mode,
                            list_t *candidates, list_t **preemptees, EXTRA_ARGS_PARAMETERS);

extern select_job_test *job_test_stock_function;

/* Runs the test in cons_tres. */
int job_test_stock(const struct job_test *test);

/* Whether cons_tres would start the job now on `nodes`, which it narrows, if the jobs in `gone`
 * were preempted. It allocates nothing. */
bool job_test_would_start(const struct job_test *test, bitstr_t *nodes, list_t *gone);

/* Whether a test's result means that the job starts now, with or without preemption. */
bool job_test_starts(const struct job_test *test, int result);

/* Undoes a test's output, so that it can be run again on `nodes`. */
void job_test_reset(const struct job_test *test, bitstr_t *nodes);

/* Holds the job, with a reason that squeue shows. Returns the result that keeps it in the queue. */
int job_test_hold(const struct job_test *test, const char *reason);
