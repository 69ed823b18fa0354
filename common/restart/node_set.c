/* SPDX-License-Identifier: MIT */
#include "common/restart/node_set.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/text/units.h"

#define FAILURES_TO_REPLACE 2
#define GOOD_RUN_FACTOR 10
#define GOOD_RUN_MIN MINUTE

void node_set_clear(struct node_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        free(set->nodes[i].name);
    free(set->nodes);
    rankset_clear(&set->faulty_ranks);
    *set = (struct node_set){0};
}

int node_set_add(struct node_set *set, const char *name, bool working)
{
    struct node *nodes = reallocarray(set->nodes, set->count + 1, sizeof(*nodes));

    if (!nodes)
        return -1;
    set->nodes = nodes;
    nodes[set->count] = (struct node){
        .name = strdup(name), .working = working, .rank = RANK_NONE, .moved_rank = RANK_NONE};
    if (!nodes[set->count].name)
        return -1;
    set->count++;
    return 0;
}

struct node *node_set_find(const struct node_set *set, const char *name)
{
    for (size_t i = 0; i < set->count; i++) {
        if (strcmp(set->nodes[i].name, name) == 0)
            return &set->nodes[i];
    }
    return NULL;
}

static void clear_failures(struct node *node)
{
    node->failures = 0;
    node->longest_run = 0;
    node->moved_rank = RANK_NONE;
}

/* If nodes have different numbers of ranks, `rank` need not be the first on its new node. */
static const struct node *node_of_rank(const struct node_set *set, uint32_t rank)
{
    const struct node *found = NULL;

    for (size_t i = 0; rank != RANK_NONE && i < set->count; i++) {
        const struct node *node = &set->nodes[i];

        if (node->rank <= rank && (!found || node->rank > found->rank))
            found = node;
    }
    return found;
}

void node_set_record_attempt(struct node_set *set, struct node *blamed, int64_t ran, bool succeeded,
                             node_set_fault_fn *on_fault, void *arg)
{
    set->attempts++;
    for (size_t i = 0; i < set->count; i++) {
        struct node *replaced = &set->nodes[i];
        const struct node *successor = node_of_rank(set, replaced->moved_rank);

        if (!successor || successor == replaced)
            continue;
        if (succeeded || ran >= MAX(GOOD_RUN_MIN, GOOD_RUN_FACTOR * replaced->longest_run)) {
            on_fault(replaced, successor, arg);
            replaced->moved_rank = RANK_NONE;
        } else if (successor == blamed) {
            rankset_add(&set->faulty_ranks, successor->rank, successor->rank);
            clear_failures(replaced);
        }
    }
    if (blamed) {
        blamed->failures++;
        blamed->longest_run = MAX(blamed->longest_run, ran);
    }
}

void node_set_mark_lost(struct node_set *set, struct node *node)
{
    node->lost = ++set->losses;
}

bool node_set_should_replace(const struct node_set *set, const struct node *node, bool last)
{
    if (!node->working)
        return false;
    return node->lost || (!rankset_has(&set->faulty_ranks, node->rank) &&
                          node->failures >= (last ? 1 : FAILURES_TO_REPLACE));
}

static bool is_better(const struct node *a, const struct node *b)
{
    return a->lost != b->lost ? a->lost < b->lost : a->failures < b->failures;
}

struct node *node_set_candidate(const struct node_set *set, struct node *leaving)
{
    struct node *best = NULL;

    for (size_t i = 0; i < set->count; i++) {
        struct node *node = &set->nodes[i];

        if (!node->working && !node->gone && node->skipped_at != set->attempts &&
            (!best || is_better(node, best)))
            best = node;
    }
    if (!leaving->lost)
        return best && !best->lost && !best->failures ? best : NULL;
    return best || leaving->gone || leaving->skipped_at == set->attempts ? best : leaving;
}

void node_set_skip(struct node_set *set, struct node *candidate)
{
    candidate->skipped_at = set->attempts;
}

void node_set_replace(struct node *leaving, struct node *candidate)
{
    leaving->moved_rank = leaving->lost ? RANK_NONE : leaving->rank;
    leaving->working = false;
    if (!candidate)
        return;
    clear_failures(candidate);
    candidate->lost = 0;
    candidate->working = true;
}
