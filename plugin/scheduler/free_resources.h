/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/pool/offers.h"
#include "plugin/scheduler/job_request.h"
#include "plugin/scheduler/job_test.h"

/* Counts the resources that the nodes of a test have free for its job, now or after some jobs have
 * ended. Only idle cores count. It is an estimate: cons_tres makes the final decision. */
struct free_resources {
    const struct job_test *test;
    const struct job_request *req;
    struct offers offers; /* as of free_resources_update_offers; nodes of lower Weight come first */
    int *nodes;           /* the index in Slurm's table of each offer's node */
    job_record_t **jobs;  /* that have resources on these nodes */
    size_t job_count;
    int *offer_index; /* the reverse of `nodes`, with -1 for the others */
    struct node_free *now;
    struct node_free *assumed;
};

/* Under SELECT_MODE_TEST_ONLY the nodes count as empty. Clear `avail` even if this fails. */
int free_resources_count(struct free_resources *avail, const struct job_test *test,
                         const struct job_request *req);
void free_resources_clear(struct free_resources *avail);

/* Assumes that a job has ended or, with `cores_only`, has been suspended. */
void free_resources_assume_ended(struct free_resources *avail, job_record_t *job, bool cores_only);

/* Recomputes the offers with the assumptions made since the last call, and then drops those. */
void free_resources_update_offers(struct free_resources *avail);

/* Leaves a node out from now on. */
void free_resources_exclude(struct free_resources *avail, int node);
