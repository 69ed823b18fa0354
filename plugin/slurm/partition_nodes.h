/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Describes the cluster's nodes as offers, to place bundles before there is a job. */

#include "common/pool/offers.h"

/* The nodes that a new job could get, with their total resources. Start from {0}. */
struct partition_nodes {
    struct offers offers; /* a node that is down or drained is closed */
    uint32_t max_nodes;
    int64_t mem_per_cpu; /* the default in MiB, or 0 */
};

/* Only the first of the comma-separated `partitions` counts; NULL means the default one.
 * `constraint` may be NULL, and is ignored unless it is features joined by & or by |. Free the
 * result with offers_clear. */
int partition_nodes_load(struct partition_nodes *found, const char *partitions,
                         const char *constraint, struct error *error);

/* Replaces `offers` by each node's free resources. A node that accepts no jobs offers nothing. */
int partition_nodes_load_free(struct offers *offers, struct error *error);
