/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

#include "common/pool/offers.h"

/* The nodes that a new job could get, with all that they have. Start from {0}. */
struct catalog {
    struct offers offers; /* a node that is down or drained is closed */
    uint32_t most_nodes;
    int64_t mem_per_cpu; /* the default in MiB, or 0 */
};

/* `partitions` has commas, and is NULL for the default one. Of a `constraint`, which may be NULL,
 * only names joined by & or by | are understood. Free the result with offers_clear. */
int catalog_load(struct catalog *catalog, const char *partitions, const char *constraint,
                 struct error *error);

/* Slurm's numbers of the GPUs that a running job has, for the nodes where it has any:
 * {"n1": "0-1,3"}. */
json_t *catalog_job_gpus(uint32_t job, struct error *error);

/* A new string with the keys of an object as a short host list: "n[1-3]". */
json_t *catalog_hostlist(const json_t *nodes);
