/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/pool/offers.h"

/* The nodes that a new job could get, with all that they have. Start from {0}. */
struct partition_nodes {
    struct offers offers; /* a node that is down or drained is closed */
    uint32_t most_nodes;
    int64_t mem_per_cpu; /* the default in MiB, or 0 */
};

/* `partitions` has commas, and is NULL for the default one. Of a `constraint`, which may be NULL,
 * only names joined by & or by | are understood. Free the result with offers_clear. */
int partition_nodes_load(struct partition_nodes *catalog, const char *partitions,
                         const char *constraint, struct error *error);

/* Replaces `offers` by what no job has, on each node. One that takes no jobs offers nothing. */
int partition_nodes_load_free(struct offers *offers, struct error *error);
