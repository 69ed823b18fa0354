/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/scheduler/compat.h"

/* One question that slurmctld puts to its select plugin: can this job run on some of these nodes,
 * ever (SELECT_MODE_TEST_ONLY), at some time (WILL_RUN), or now, and then on what (RUN_NOW)? An
 * answer is SLURM_SUCCESS or not; it narrows `nodes`, and writes to the job. */
struct trial {
    job_record_t *job;
    bitstr_t *nodes;
    uint32_t min_nodes;
    uint32_t max_nodes;
    uint32_t req_nodes;
    uint16_t mode;
    list_t *candidates; /* the jobs that it may preempt, or NULL */
    list_t **victims;   /* gets those that it must, or is NULL */
    struct fences fences;
    bool optional; /* the job starts whatever the answer */
};

typedef int select_job_test(job_record_t *job, bitstr_t *nodes, uint32_t min_nodes,
                            uint32_t max_nodes, uint32_t req_nodes, uint16_t mode,
                            list_t *candidates, list_t **victims, FENCES_PARAMETERS);

extern select_job_test *trial_stock_function;

/* cons_tres's answer. */
int trial_stock(const struct trial *trial);

/* Whether cons_tres would start the job now on `nodes`, which it narrows, with `gone` out of the
 * way. It allocates nothing. */
bool trial_would_start(const struct trial *trial, bitstr_t *nodes, list_t *gone);

/* Whether an answer means that the job starts now, if need be by preemption. */
bool trial_starts(const struct trial *trial, int answer);

/* Takes back an answer, so that the question can be put again on `nodes`. */
void trial_retract(const struct trial *trial, bitstr_t *nodes);

/* Holds the job, with a reason that squeue shows. Returns the answer that keeps it in the queue. */
int trial_hold(const struct trial *trial, const char *reason);
