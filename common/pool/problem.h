/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/pool/devices.h"
#include "common/pool/placement.h"

/* A request and offers in the form that the solvers work on: packing items into bins, in several
 * dimensions. Equal bundles are one kind of item, and the nodes that are of some use are the bins.
 *
 * Dimension 0 counts the items. Each resource that is asked for is one more; so are the whole CPUs,
 * where a node has scraps. */
#define DIMENSIONS_MAX (RESOURCES_MAX + 2)

/* Bounds that cost a test for each kind and bin are worked out for this many kinds. */
#define KINDS_STUDIED 64

#define NOWHERE UINT32_MAX

struct kind {
    int64_t need[DIMENSIONS_MAX];
    const struct group *group; /* the first with such bundles */
    uint32_t first;            /* its items are numbered from here */
    uint32_t count;
    uint32_t left; /* the last of its items, which are in no bin */
    int size;      /* of its pieces of GPUs */
    uint32_t pieces;
    uint32_t reach; /* at most this many nodes have some of all that it needs */
    double weight;  /* its largest share of anything that is on offer */
};

struct bin {
    int64_t free[DIMENSIONS_MAX];
    int64_t capacity[DIMENSIONS_MAX]; /* no more than this request could use */
    const struct offer *offer;
    uint32_t load;    /* the items in it */
    uint32_t *pieces; /* for each size */
    uint32_t *slots;  /* for each kind that is studied, how many fit in the empty bin */
    double score;     /* how much of the request it covers */
};

struct problem {
    const struct request *request;
    const struct offers *offers;
    int dimensions;
    int resource[DIMENSIONS_MAX]; /* of the request, for each dimension from 1 */
    int whole_cpus;               /* that dimension, or 0 */
    int64_t demand[DIMENSIONS_MAX];
    int64_t supply[DIMENSIONS_MAX]; /* on all open nodes */
    uint32_t suppliers[DIMENSIONS_MAX];
    struct sizes sizes;
    bool wants_gpus;

    struct kind *kinds; /* those of least reach first, and of those the heaviest */
    uint32_t kind_count;
    uint32_t studied;
    struct bin *bins; /* the most useful first, and of those the one that is best spent */
    uint32_t bin_count;
    uint32_t *counters; /* the memory of the bins' arrays */

    uint32_t *first_items; /* for each group, the item that is its first bundle */
    uint32_t *homes;       /* for each item, its bin */
    uint32_t item_count;
    uint32_t left; /* items in no bin */
    uint32_t used; /* bins with items */
    struct budget budget;
};

/* Returns -1 if memory ran out. The caller clears the problem either way. */
int problem_init(struct problem *problem, const struct request *request,
                 const struct offers *offers, int64_t budget);
void problem_clear(struct problem *problem);

/* What a node has in one dimension. */
int64_t problem_offered(const struct problem *problem, const struct offer *offer, int dimension);

/* Empties the bins, and lets each take at most `peak` items. */
void problem_reset(struct problem *problem, uint32_t peak);

/* How many more items of a kind fit in a bin, up to `most`. */
uint32_t problem_room(struct problem *problem, struct bin *bin, const struct kind *kind,
                      uint32_t most);

/* Counts `count` items into a bin, or with a negative count out of it. It moves no item. */
void problem_charge(struct problem *problem, struct bin *bin, const struct kind *kind,
                    int64_t count);

/* Puts the next `count` items of a kind in a bin, or takes the last back out. */
void problem_put(struct problem *problem, struct bin *bin, struct kind *kind, uint32_t count);
void problem_take(struct problem *problem, struct bin *bin, struct kind *kind, uint32_t count);

/* Whether two bins, when empty, hold just the same. */
bool problem_bins_alike(const struct problem *problem, const struct bin *a, const struct bin *b);

/* The load of the heaviest bin. */
uint32_t problem_peak(const struct problem *problem);

/* The solvers. Those that place start from empty bins, and return whether all items found one. */

/* greedy.c: each item goes in the first of `bins` that has room. */
bool greedy_fill(struct problem *problem, uint32_t bins);

/* greedy.c: each goes in the one of `bins` that has the fewest items, or that is the least full. */
enum deal {
    DEAL_BY_COUNT,
    DEAL_BY_FULLNESS
};
bool greedy_deal(struct problem *problem, uint32_t bins, enum deal by);

/* pricing.c: fills the first `bins` with care, in several rounds. It empties them itself. */
bool pricing_fill(struct problem *problem, uint32_t bins, uint32_t peak);

/* search.c: tries every way of using at most `bins` of the bins, whichever they are. */
enum fit search_all(struct problem *problem, uint32_t bins);

/* level.c: moves items, and those in no bin, towards the bins that have fewer than `below` items.
 * With `below` at 1 it is exact: no placement uses more bins. False if it could not finish. */
bool level_loads(struct problem *problem, uint32_t below);

/* shortage.c: whether counting proves that there is no placement, and then why. */
bool shortage_is_plain(struct problem *problem, struct error *why);

/* shortage.c: why a solver found none. */
void shortage_describe(const struct problem *problem, enum fit fit, struct error *why);

/* shortage.c: no placement has fewer bins than this. */
uint32_t shortage_fewest_bins(struct problem *problem);
