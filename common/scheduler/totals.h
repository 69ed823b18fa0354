/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/pool/bundle_list.h"

/* The totals that a job requests from Slurm when the scheduler plugins place its bundles. They
 * suffice for any placement: Slurm gives each node whole CPUs and GPUs, so a bundle's fraction
 * counts as one. The job then gets, and is charged for, only what its placement takes. */
struct totals {
    int64_t cpus;
    int64_t gpus;
    int64_t mem_per_cpu; /* MiB; 0 if no bundle has mem */
};

struct totals totals_of(const struct bundle_list *request);

/* The value of HINT_BUNDLES, for the caller to free. NULL if it would be too long. */
char *totals_hint(const struct bundle_list *request);

/* An amount in whole units, rounded up. */
int64_t totals_round_up(int64_t amount);

/* The CPUs counted for each bundle of a group: at least one, except for an empty head. */
int64_t totals_bundle_cpus(const struct bundle_list *request, const struct bundle_group *group);
