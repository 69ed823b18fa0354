/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Lists the running jobs whose lease has expired, and which slurmctld may therefore preempt. */

#include "common/pool/offers.h"

/* A job whose Comment has the mark of an expired lease. */
struct reclaimable_job {
    uint32_t id; /* of a heterogeneous job, the leading one */
    int64_t since;
    struct offers held;
};

/* Start from {0}. */
struct reclaimable_jobs {
    bool reclaimable;             /* if this site reclaims no leases, no jobs are listed */
    struct reclaimable_job *jobs; /* longest expired first */
    size_t count;
};

/* Under PrivateData=jobs, it finds only the user's own jobs. Clear the result even on failure. */
int reclaimable_jobs_load(struct reclaimable_jobs *expired, struct error *error);
void reclaimable_jobs_clear(struct reclaimable_jobs *expired);

/* Adds to `offers` what the jobs marked in `reclaimed` hold on its nodes. */
void reclaimable_jobs_release(const struct reclaimable_jobs *expired, const bool *reclaimed,
                              struct offers *offers);
