/* SPDX-License-Identifier: MIT */
/* Evens out the loads by chains of moves. A light bin takes an item from a second bin, which takes
 * one from a third, and so on until one comes from a bin that is heavier by two, or from no bin.
 * Towards an empty bin such a chain is an augmenting path of a matching between items and bins, so
 * when none is left, as many bins are in use as can be. */
#include <stdlib.h>
#include <sys/param.h>

#include "common/pool/problem.h"

/* A bin in a chain, and the item that it gives to the link before it. */
struct link {
    uint32_t bin;
    uint32_t before;
    uint32_t item;
    struct kind *kind; /* NULL at the start of the chain */
};

struct leveller {
    struct problem *problem;
    struct link *links; /* the queue of a breadth-first search */
    uint32_t link_count;
    uint32_t *bin_seen; /* the round in which it was reached */
    uint32_t *kind_seen;
    uint32_t round; /* what was reached in vain stays marked until something moves */
};

static void shift(struct leveller *leveller, uint32_t last)
{
    struct problem *problem = leveller->problem;

    for (struct link *link = &leveller->links[last]; link->kind;) {
        struct link *before = &leveller->links[link->before];

        problem_charge(problem, &problem->bins[link->bin], link->kind, -1);
        problem_charge(problem, &problem->bins[before->bin], link->kind, 1);
        problem->homes[link->item] = before->bin;
        link = before;
    }
    leveller->round++;
}

/* Queues the bins that could give `kind` to a link. Returns the heaviest as a link, or NOWHERE. */
static uint32_t queue_givers(struct leveller *leveller, uint32_t taker, struct kind *kind)
{
    struct problem *problem = leveller->problem;
    uint32_t heaviest = NOWHERE;
    uint32_t load = 0;

    for (uint32_t item = kind->first; item < kind->first + kind->count; item++) {
        uint32_t bin = problem->homes[item];

        if (leveller->bin_seen[bin] == leveller->round)
            continue;
        leveller->bin_seen[bin] = leveller->round;
        if (problem->bins[bin].load > load) {
            load = problem->bins[bin].load;
            heaviest = leveller->link_count;
        }
        leveller->links[leveller->link_count++] = (struct link){bin, taker, item, kind};
    }
    problem->budget.spent += 1 + kind->count / 4;
    return heaviest;
}

/* Looks for an item to replace the one that a link gives. Returns whether it completed a chain. */
static bool extend(struct leveller *leveller, uint32_t at)
{
    struct problem *problem = leveller->problem;
    struct link link = leveller->links[at];
    struct bin *bin = &problem->bins[link.bin];
    uint32_t enough = problem->bins[leveller->links[0].bin].load + 2;
    uint32_t end = NOWHERE;

    if (link.kind)
        problem_charge(problem, bin, link.kind, -1);
    for (uint32_t k = 0; k < problem->kind_count && end == NOWHERE; k++) {
        struct kind *kind = &problem->kinds[k];

        if (leveller->kind_seen[k] == leveller->round || problem_room(problem, bin, kind, 1) == 0)
            continue;
        leveller->kind_seen[k] = leveller->round;
        if (kind->left > 0) {
            problem_put(problem, bin, kind, 1);
            end = at;
        } else {
            end = queue_givers(leveller, at, kind);
            if (end != NOWHERE && problem->bins[leveller->links[end].bin].load < enough)
                end = NOWHERE;
        }
    }
    problem->budget.spent += problem->kind_count / 4;
    if (link.kind)
        problem_charge(problem, bin, link.kind, 1);
    if (end != NOWHERE)
        shift(leveller, end);
    return end != NOWHERE;
}

static bool feed(struct leveller *leveller, uint32_t bin)
{
    leveller->links[0] = (struct link){.bin = bin};
    leveller->link_count = 1;
    leveller->bin_seen[bin] = leveller->round;
    for (uint32_t at = 0; at < leveller->link_count; at++) {
        if (budget_is_gone(&leveller->problem->budget))
            break;
        if (extend(leveller, at))
            return true;
    }
    return false;
}

/* Gives one more item to each bin that can take it, for each load in turn from 0 up. */
static bool sweep(struct leveller *leveller, uint32_t below)
{
    struct problem *problem = leveller->problem;
    uint32_t peak = problem->left > 0 ? 2 : problem_peak(problem);
    bool moved = false;

    leveller->round++;
    for (uint32_t load = 0; load < below && load + 2 <= peak;) {
        uint32_t next = NOWHERE;

        for (uint32_t b = 0; b < problem->bin_count && problem->used < problem->item_count; b++) {
            if (problem->bins[b].load == load)
                moved |= feed(leveller, b);
            if (problem->bins[b].load > load)
                next = MIN(next, problem->bins[b].load);
        }
        problem->budget.spent += problem->bin_count / 2;
        load = next;
    }
    return moved;
}

bool level_loads(struct problem *problem, uint32_t below)
{
    struct leveller leveller = {
        .problem = problem,
        .links = calloc(problem->bin_count, sizeof(*leveller.links)),
        .bin_seen = calloc(problem->bin_count, sizeof(*leveller.bin_seen)),
        .kind_seen = calloc(problem->kind_count, sizeof(*leveller.kind_seen)),
    };
    bool ready = leveller.links && leveller.bin_seen && leveller.kind_seen;
    bool moved = ready;

    while (moved)
        moved = sweep(&leveller, below);
    free(leveller.links);
    free(leveller.bin_seen);
    free(leveller.kind_seen);
    return ready && !budget_is_gone(&problem->budget);
}
