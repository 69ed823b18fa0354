/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/pool/placement.h"

/* Counts the leased resources of each node, down to single CPUs and GPUs. While one lease replaces
 * another, a resource may be counted twice; none of it is then offered. */
struct pool_usage;

/* A part of one CPU. CPUs and GPUs are counted from 0 within what the pool has on a node. */
struct cpu_share {
    uint32_t cpu;
    uint16_t amount;
};

/* What one bundle holds. The whole part of its cpu is on CPUs that it does not share. */
struct bundle_alloc {
    struct location location;
    struct cpu_share *shares;
    uint32_t share_count;
};

/* `total` must outlive the usage, and change only by closing nodes. NULL if memory ran out. */
struct pool_usage *pool_usage_create(const struct offers *total);
void pool_usage_destroy(struct pool_usage *usage);

/* The free resources, with the nodes in `excluded` (or NULL) closed. Valid until the next call. */
const struct offers *pool_usage_offers(struct pool_usage *usage, const bool *excluded);

/* Chooses CPUs for a placement on those offers, and counts it as used. Returns an array with an
 * element for each bundle, or NULL if memory ran out. */
struct bundle_alloc *pool_usage_allocate(struct pool_usage *usage,
                                         const struct bundle_list *request,
                                         const struct location *locations);

/* Adds a lease's resources to the usage if `sign` is 1, and subtracts them if it is -1. */
void pool_usage_add(struct pool_usage *usage, const struct bundle_list *request,
                    const struct bundle_alloc *allocs, int sign);

void bundle_allocs_free(struct bundle_alloc *allocs, uint32_t count);
