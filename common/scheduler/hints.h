/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/pool/bundle_list.h"

/* Hints carry a job's options from srun, sbatch or salloc to the scheduler plugins, as NAME=VALUE
 * entries in the SPANK environment that Slurm stores with the job. A user can forge them. */

#define HINT_BUNDLES "MESH_BUNDLES" /* the strategy, a space and a SPEC */
#define HINT_RESOURCES "MESH_RESOURCES"
#define HINT_AVOID "MESH_AVOID"
#define HINT_TTL "MESH_TTL"

#define HINT_MAX 16384 /* bytes in a value */

/* The strings point into the entries, and are NULL where there is no such hint. */
struct hints {
    const char *bundles;
    const char *resources;
    const char *avoid;
    int64_t ttl; /* 0 unless the job is a lease */
};

/* Finds the hints among a job's entries, and checks the size of each, `avoid` and `ttl`. */
int hints_read(struct hints *hints, char *const *entries, size_t count, struct error *error);

/* Replaces `request` by that of `hints->bundles`, and checks `hints->resources`. */
int hints_bundles(const struct hints *hints, struct bundle_list *request, struct error *error);
