/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/scheduler/hints.h"
#include "plugin/scheduler/compat.h"

/* A job's bundles, checked against the totals that it requested from Slurm, since the site's limits
 * and filters saw only those. Memory is in MiB. */
struct job_request {
    job_record_t *job;
    struct bundle_list request;
    const char *resources; /* that each node adds, or NULL */
    int64_t cpus;          /* the most that the bundles may take */
    int64_t gpus;
    gres_job_state_t *gpu; /* the job's --gpus; NULL if no bundle has any */
    list_t *other_gres;    /* what each of its nodes must have besides, or NULL */
    enum {
        MEMORY_BY_BUNDLE, /* each bundle has its mem */
        MEMORY_BY_CPU,    /* `memory` for each CPU */
        MEMORY_BY_NODE    /* `memory` on each node, or all for 0; the bundles must fit in that */
    } memory_by;
    int64_t memory;
    int64_t node_memory_max;
};

/* Refuses bundles that are malformed or need more than the job requested. Always clear `req`. */
int job_request_read(struct job_request *req, job_record_t *job, const struct hints *hints,
                     struct error *fault);
void job_request_clear(struct job_request *req);

bool job_request_is_gpu(const gres_state_t *gres);

/* What Slurm knows of a node's GPUs; NULL if it has none. */
const gres_node_state_t *job_request_node_gpus(const node_record_t *node);
