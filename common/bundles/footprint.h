/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/pool/placement.h"

/* Stock Slurm gives a job the same amounts on each of its nodes, and chooses the nodes itself. A
 * footprint is a node count with per-node amounts that holds a set of bundles on any such nodes. */
struct footprint {
    uint32_t nodes; /* without the spares */
    int64_t cpus;
    int64_t mem; /* MiB; 0 if no bundle has any */
    int64_t gpus;
};

struct footprint_limits {
    uint32_t nodes; /* an exact count, or 0 to leave it to the strategy */
    uint32_t spares;
    uint32_t max_nodes;  /* with the spares */
    int64_t mem_per_cpu; /* MiB for each CPU of a bundle without mem, if other bundles have mem */
};

/* Finds the footprint with the fewest nodes, or for `spread` the most, that the available nodes of
 * `cluster` can provide. Returns false if it finds none. */
bool footprint_find(const struct bundle_list *bundles, const struct offers *cluster,
                    const struct footprint_limits *limits, struct footprint *footprint);
