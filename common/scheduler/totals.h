/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/pool/request.h"

/* What a job asks Slurm for where the scheduler places its bundles. It is enough for any placement:
 * Slurm gives each node whole CPUs and GPUs, so a bundle's fraction counts as one. The job then
 * gets, and is charged for, no more than its placement takes. */
struct totals {
    int64_t cpus;
    int64_t gpus;
    int64_t mem_per_cpu; /* MiB; 0 if no bundle has mem */
};

struct totals totals_of(const struct request *request);

/* The hint that goes with the totals, for the caller to free. NULL if it would be too long. */
char *totals_hint(const struct request *request);

/* An amount in whole units, rounded up. */
int64_t totals_whole(int64_t amount);

/* The CPUs that the totals hold for each bundle of a group: at least one, but for an empty head. */
int64_t totals_bundle_cpus(const struct request *request, const struct group *group);
