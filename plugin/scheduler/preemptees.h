/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/scheduler/job_test.h"

/* Chooses the jobs to preempt. The candidates of a test are ordered: expired leases, longest
 * expired first, and then the jobs that the site's own rules allow to be preempted. */
struct preemptees {
    struct candidate {
        job_record_t *job;
        int64_t expired; /* 0 if it is not an expired lease */
        size_t position; /* in Slurm's order */
    } * all;
    size_t count;
    size_t lease_count;
};

/* Gathers nothing if there is an expired lease while reclaimed jobs are still completing: their
 * resources may be enough, and no working job should be preempted in place of that lease. */
void preemptees_gather(struct preemptees *preemptees, const struct job_test *test);
void preemptees_clear(struct preemptees *preemptees);

/* Whether the job fits once the jobs in `gone` are preempted. If so, sets `nodes` to its nodes. */
typedef bool preemptees_fit_test(list_t *gone, bitstr_t *nodes, void *arg);

/* Chooses among the first `count` candidates with reclaim_choose. Returns a new list of the jobs to
 * preempt, or NULL if preempting does not help. */
list_t *preemptees_choose(const struct preemptees *preemptees, size_t count,
                          preemptees_fit_test *fits, void *arg);

/* Whether the job is preempted by suspension, and so keeps its memory and GPUs. */
bool preemptees_only_suspends(job_record_t *job);

/* Records the test's job as the preemptor of the leases that it has chosen. */
void preemptees_record(const struct job_test *test);

/* Tests a job that has no bundles. cons_tres decides, but it is offered only the leases that the
 * job needs: given all candidates, it would preempt too many, and in its own order. */
int preemptees_test_plain_job(const struct job_test *test);
