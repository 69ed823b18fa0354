/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/pool/placement.h"

/* Stock Slurm gives a job the same amounts on each of its nodes, and chooses the nodes itself. A
 * footprint is such a request that holds some bundles, whichever nodes it gets. */
struct footprint {
    uint32_t nodes; /* without the spares */
    int64_t cpus;
    int64_t mem; /* MiB; 0 if no bundle has any */
    int64_t gpus;
};

struct footprint_terms {
    uint32_t nodes; /* exactly so many, or 0 to leave that to the strategy */
    uint32_t spares;
    uint32_t most_nodes; /* with the spares */
    int64_t mem_per_cpu; /* MiB to add for each CPU of a bundle without mem, where others have it */
};

/* Finds the footprint with the fewest nodes, or for `spread` the most, that enough open nodes of
 * `cluster` can give. Returns false if it finds none. */
bool footprint_find(const struct request *request, const struct offers *cluster,
                    const struct footprint_terms *terms, struct footprint *footprint);
