/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/pool/gpu_packing.h"
#include "common/pool/placement.h"

/* Placement as multi-dimensional bin packing: the state that the solvers in packing_*.c share.
 * Bundles are the items, equal bundles are one kind, and the usable nodes are the bins.
 *
 * Dimension 0 counts the items. Each requested resource is another dimension, and so are whole CPUs
 * if some node has partly used ones. */
#define DIMENSIONS_MAX (RESOURCES_MAX + 2)

/* The bounds that cost a test for each kind and bin are computed for only this many kinds. */
#define BOUNDED_KINDS_MAX 64

#define NO_INDEX UINT32_MAX
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

struct kind {
    int64_t need[DIMENSIONS_MAX];
    const struct bundle_group *group; /* the first with such bundles */
    uint32_t first;                   /* its items are numbered from here */
    uint32_t count;
    uint32_t left; /* how many of its items, the last ones, are in no bin */
    int size;      /* of its pieces of GPUs */
    uint32_t pieces;
    uint32_t usable_nodes; /* at most this many nodes have some of all that it needs */
    double weight;         /* its largest share of anything that is on offer */
};

struct bin {
    int64_t free[DIMENSIONS_MAX];
    int64_t capacity[DIMENSIONS_MAX]; /* no more than this request could use */
    const struct offer *offer;
    uint32_t load;    /* the items in it */
    uint32_t *pieces; /* for each size */
    uint32_t *slots;  /* for each bounded kind, how many fit in the empty bin */
    double score;     /* how much of the request it covers */
};

struct packing {
    const struct bundle_list *request;
    const struct offers *offers;
    int dimensions;
    int resource[DIMENSIONS_MAX]; /* of the request, for each dimension from 1 */
    int whole_cpus;               /* that dimension, or 0 */
    int64_t demand[DIMENSIONS_MAX];
    int64_t supply[DIMENSIONS_MAX]; /* on all open nodes */
    uint32_t suppliers[DIMENSIONS_MAX];
    struct gpu_sizes sizes;
    bool wants_gpus;

    struct kind *kinds; /* those with the fewest usable nodes first, then the heaviest */
    uint32_t kind_count;
    uint32_t bounded_kinds;
    struct bin *bins; /* in the order in which to use them: see by_usefulness */
    uint32_t bin_count;
    uint32_t *counters; /* the memory of the bins' arrays */

    uint32_t *first_items; /* for each group, the item that is its first bundle */
    uint32_t *item_bins;   /* for each item, its bin */
    uint32_t item_count;
    uint32_t left; /* items in no bin */
    uint32_t used; /* bins with items */
    struct budget budget;
};

/* Returns -1 if memory ran out. Call packing_clear either way. */
int packing_init(struct packing *packing, const struct bundle_list *request,
                 const struct offers *offers, int64_t budget);
void packing_clear(struct packing *packing);

/* What a node has in one dimension. */
int64_t packing_offered(const struct packing *packing, const struct offer *offer, int dimension);

/* Empties the bins, and lets each take at most `max_load` items. */
void packing_reset(struct packing *packing, uint32_t max_load);

/* Whether `free` has room for one item of a kind, in every dimension. */
static inline bool packing_covers(const struct packing *packing, const int64_t *free,
                                  const struct kind *kind)
{
    for (int d = 0; d < packing->dimensions; d++) {
        if (free[d] < kind->need[d])
            return false;
    }
    return true;
}

/* How many more items of a kind fit in a bin, up to `most`. */
uint32_t packing_fit_count(struct packing *packing, struct bin *bin, const struct kind *kind,
                           uint32_t most);

/* Adds `count` items, which may be negative, to a bin's load. It does not change `item_bins`. */
void packing_adjust_load(struct packing *packing, struct bin *bin, const struct kind *kind,
                         int64_t count);

/* Puts the next `count` items of a kind in a bin, or takes the last back out. */
void packing_put(struct packing *packing, struct bin *bin, struct kind *kind, uint32_t count);
void packing_remove(struct packing *packing, struct bin *bin, struct kind *kind, uint32_t count);

/* Whether two bins have the same capacity. */
bool packing_bins_alike(const struct packing *packing, const struct bin *a, const struct bin *b);

/* The load of the heaviest bin. */
uint32_t packing_max_load(const struct packing *packing);

/* The solvers. Those with a `max_load` call packing_reset, and return whether they placed all. */

/* packing_greedy.c: puts each item in the first of `bins` that has room. */
bool packing_first_fit(struct packing *packing, uint32_t bins, uint32_t max_load);

/* packing_greedy.c: puts each item in the bin that has the fewest items, or is the least full. */
enum load_measure {
    LOAD_BY_COUNT,
    LOAD_BY_FULLNESS
};
bool packing_least_loaded(struct packing *packing, uint32_t bins, uint32_t max_load,
                          enum load_measure by);

/* packing_value_correction.c: fills the first `bins` in several rounds. */
bool packing_value_correction(struct packing *packing, uint32_t bins, uint32_t max_load);

/* packing_search.c: tries every way of using at most `bins` of all the bins. */
enum fit packing_search(struct packing *packing, uint32_t bins, uint32_t max_load);

/* packing_balance.c: moves items, placed or not, towards the bins with fewer than `below` items.
 * With `below` at 1 it is exact: no placement uses more bins. False if it could not finish. */
bool packing_balance(struct packing *packing, uint32_t below);

/* packing_bounds.c: whether counting alone proves that there is no placement, and if so why. */
bool packing_is_infeasible(struct packing *packing, struct error *why);

/* packing_bounds.c: the error message after a solver has failed. */
void packing_explain_failure(const struct packing *packing, enum fit fit, struct error *why);

/* packing_bounds.c: a lower bound on the number of bins that a placement uses. */
uint32_t packing_min_bins(struct packing *packing);
