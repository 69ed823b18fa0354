/* SPDX-License-Identifier: MIT */
/* Balances the bins' loads by chains of moves. A light bin takes an item from a second bin, which
 * takes one from a third, and so on, until an item is unplaced or comes from a bin with at least
 * two more items. A chain to an empty bin is an augmenting path in the matching of items to bins,
 * so when there is none left, the number of bins in use is maximal. */
#include <stdlib.h>
#include <sys/param.h>

#include "common/pool/packing.h"

/* A bin in a chain, and the item that it gives to the link before it. */
struct link {
    uint32_t bin;
    uint32_t before;
    uint32_t item;
    struct kind *kind; /* NULL at the start of the chain */
};

struct balancer {
    struct packing *packing;
    struct link *links; /* the queue of a breadth-first search */
    uint32_t link_count;
    uint32_t *bin_seen; /* the round in which it was reached */
    uint32_t *kind_seen;
    uint32_t round; /* marks from failed searches stay until an item moves */
};

static void apply_chain(struct balancer *balancer, uint32_t last)
{
    struct packing *packing = balancer->packing;

    for (struct link *link = &balancer->links[last]; link->kind;) {
        struct link *before = &balancer->links[link->before];

        packing_adjust_load(packing, &packing->bins[link->bin], link->kind, -1);
        packing_adjust_load(packing, &packing->bins[before->bin], link->kind, 1);
        packing->item_bins[link->item] = before->bin;
        link = before;
    }
    balancer->round++;
}

/* Queues the bins that have an item of `kind`. Returns the link of the heaviest, or NO_INDEX. */
static uint32_t queue_sources(struct balancer *balancer, uint32_t target, struct kind *kind)
{
    struct packing *packing = balancer->packing;
    uint32_t heaviest = NO_INDEX;
    uint32_t load = 0;

    for (uint32_t item = kind->first; item < kind->first + kind->count; item++) {
        uint32_t bin = packing->item_bins[item];

        if (balancer->bin_seen[bin] == balancer->round)
            continue;
        balancer->bin_seen[bin] = balancer->round;
        if (packing->bins[bin].load > load) {
            load = packing->bins[bin].load;
            heaviest = balancer->link_count;
        }
        balancer->links[balancer->link_count++] = (struct link){bin, target, item, kind};
    }
    packing->budget.spent += 1 + kind->count / 4;
    return heaviest;
}

/* Looks for an item to replace the one that a link gives. Returns whether it completed a chain. */
static bool extend(struct balancer *balancer, uint32_t at)
{
    struct packing *packing = balancer->packing;
    struct link link = balancer->links[at];
    struct bin *bin = &packing->bins[link.bin];
    uint32_t enough = packing->bins[balancer->links[0].bin].load + 2;
    uint32_t end = NO_INDEX;

    if (link.kind)
        packing_adjust_load(packing, bin, link.kind, -1);
    for (uint32_t k = 0; k < packing->kind_count && end == NO_INDEX; k++) {
        struct kind *kind = &packing->kinds[k];

        if (balancer->kind_seen[k] == balancer->round ||
            packing_fit_count(packing, bin, kind, 1) == 0)
            continue;
        balancer->kind_seen[k] = balancer->round;
        if (kind->left > 0) {
            packing_put(packing, bin, kind, 1);
            end = at;
        } else {
            end = queue_sources(balancer, at, kind);
            if (end != NO_INDEX && packing->bins[balancer->links[end].bin].load < enough)
                end = NO_INDEX;
        }
    }
    packing->budget.spent += packing->kind_count / 4;
    if (link.kind)
        packing_adjust_load(packing, bin, link.kind, 1);
    if (end != NO_INDEX)
        apply_chain(balancer, end);
    return end != NO_INDEX;
}

static bool find_chain_to(struct balancer *balancer, uint32_t bin)
{
    balancer->links[0] = (struct link){.bin = bin};
    balancer->link_count = 1;
    balancer->bin_seen[bin] = balancer->round;
    for (uint32_t at = 0; at < balancer->link_count; at++) {
        if (budget_is_spent(&balancer->packing->budget))
            break;
        if (extend(balancer, at))
            return true;
    }
    return false;
}

/* Gives one more item to each bin that can take it, for each load in turn from 0 up. */
static bool balance_pass(struct balancer *balancer, uint32_t below)
{
    struct packing *packing = balancer->packing;
    uint32_t max_load = packing->left > 0 ? 2 : packing_max_load(packing);
    bool moved = false;

    balancer->round++;
    for (uint32_t load = 0; load < below && load + 2 <= max_load;) {
        uint32_t next = NO_INDEX;

        for (uint32_t b = 0; b < packing->bin_count && packing->used < packing->item_count; b++) {
            if (packing->bins[b].load == load)
                moved |= find_chain_to(balancer, b);
            if (packing->bins[b].load > load)
                next = MIN(next, packing->bins[b].load);
        }
        packing->budget.spent += packing->bin_count / 2;
        load = next;
    }
    return moved;
}

bool packing_balance(struct packing *packing, uint32_t below)
{
    struct balancer balancer = {
        .packing = packing,
        .links = calloc(packing->bin_count, sizeof(*balancer.links)),
        .bin_seen = calloc(packing->bin_count, sizeof(*balancer.bin_seen)),
        .kind_seen = calloc(packing->kind_count, sizeof(*balancer.kind_seen)),
    };
    bool ready = balancer.links && balancer.bin_seen && balancer.kind_seen;
    bool moved = ready;

    while (moved)
        moved = balance_pass(&balancer, below);
    free(balancer.links);
    free(balancer.bin_seen);
    free(balancer.kind_seen);
    return ready && !budget_is_spent(&packing->budget);
}
