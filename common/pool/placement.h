/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/pool/bundle_list.h"
#include "common/pool/offers.h"

/* Places a request's bundles on nodes, for the pool, the scheduler plugins and `smesh plan`. */

/* A step is about one test of a bundle against a node: 5 to 10 ns. The budget is in steps and not
 * time, so that the same request on the same offers always gets the same result. */
#define PLACEMENT_STEPS INT64_C(40000000)

enum fit {
    FIT_YES,
    FIT_NO,     /* proved */
    FIT_UNKNOWN /* the budget, or memory, ran out first */
};

/* Where one bundle goes. */
struct location {
    uint32_t node; /* an index into the offers */
    uint64_t gpus; /* bit i is that node's device i */
};

/* Start from {0}. */
struct placement {
    struct location *locations; /* one for each bundle */
    uint32_t nodes_used;
    bool best;     /* proved optimal: fewest nodes for `pack`, lowest top load for `spread` */
    int64_t steps; /* spent, whatever the result */
};

/* Places all bundles or none, within about `budget` steps. Once it has a placement it spends at
 * most a sixteenth of the budget on looking for a better one. With a NULL `placement` it only finds
 * out whether there is one. Unless the answer is FIT_YES, `why` says which resource is short. */
enum fit placement_find(const struct bundle_list *request, const struct offers *offers,
                        int64_t budget, struct placement *placement, struct error *why);

void placement_clear(struct placement *placement);
