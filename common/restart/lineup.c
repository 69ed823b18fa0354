/* SPDX-License-Identifier: MIT */
#include "common/restart/lineup.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/text/units.h"

#define BLAMES_TO_LEAVE 2
#define PROOF_FACTOR 10
#define PROOF_LEAST MINUTE

void lineup_clear(struct lineup *lineup)
{
    for (size_t i = 0; i < lineup->count; i++)
        free(lineup->members[i].name);
    free(lineup->members);
    rankset_clear(&lineup->restless);
    *lineup = (struct lineup){0};
}

int lineup_add(struct lineup *lineup, const char *name, bool working)
{
    struct member *members = reallocarray(lineup->members, lineup->count + 1, sizeof(*members));

    if (!members)
        return -1;
    lineup->members = members;
    members[lineup->count] = (struct member){
        .name = strdup(name), .working = working, .rank = RANK_NONE, .trial_rank = RANK_NONE};
    if (!members[lineup->count].name)
        return -1;
    lineup->count++;
    return 0;
}

struct member *lineup_find(const struct lineup *lineup, const char *name)
{
    for (size_t i = 0; i < lineup->count; i++) {
        if (strcmp(lineup->members[i].name, name) == 0)
            return &lineup->members[i];
    }
    return NULL;
}

static void absolve(struct member *member)
{
    member->blames = 0;
    member->longest = 0;
    member->trial_rank = RANK_NONE;
}

/* Where nodes have unlike numbers of ranks, `rank` need not be the first of its new node. */
static const struct member *holder_of(const struct lineup *lineup, uint32_t rank)
{
    const struct member *holder = NULL;

    for (size_t i = 0; rank != RANK_NONE && i < lineup->count; i++) {
        const struct member *member = &lineup->members[i];

        if (member->rank <= rank && (!holder || member->rank > holder->rank))
            holder = member;
    }
    return holder;
}

void lineup_review(struct lineup *lineup, struct member *blamed, int64_t ran, bool succeeded,
                   lineup_convict *convict, void *arg)
{
    lineup->round++;
    for (size_t i = 0; i < lineup->count; i++) {
        struct member *accused = &lineup->members[i];
        const struct member *successor = holder_of(lineup, accused->trial_rank);

        if (!successor || successor == accused)
            continue;
        if (succeeded || ran >= MAX(PROOF_LEAST, PROOF_FACTOR * accused->longest)) {
            convict(accused, successor, arg);
            accused->trial_rank = RANK_NONE;
        } else if (successor == blamed) {
            rankset_add(&lineup->restless, successor->rank, successor->rank);
            absolve(accused);
        }
    }
    if (blamed) {
        blamed->blames++;
        blamed->longest = MAX(blamed->longest, ran);
    }
}

void lineup_lose(struct lineup *lineup, struct member *member)
{
    member->lost = ++lineup->findings;
}

bool lineup_should_leave(const struct lineup *lineup, const struct member *member, bool last)
{
    if (!member->working)
        return false;
    return member->lost || (!rankset_has(&lineup->restless, member->rank) &&
                            member->blames >= (last ? 1 : BLAMES_TO_LEAVE));
}

static bool is_better(const struct member *a, const struct member *b)
{
    return a->lost != b->lost ? a->lost < b->lost : a->blames < b->blames;
}

struct member *lineup_candidate(const struct lineup *lineup, struct member *leaving)
{
    struct member *best = NULL;

    for (size_t i = 0; i < lineup->count; i++) {
        struct member *member = &lineup->members[i];

        if (!member->working && !member->gone && member->tried != lineup->round &&
            (!best || is_better(member, best)))
            best = member;
    }
    if (!leaving->lost)
        return best && !best->lost && !best->blames ? best : NULL;
    return best || leaving->gone || leaving->tried == lineup->round ? best : leaving;
}

void lineup_pass_over(struct lineup *lineup, struct member *candidate)
{
    candidate->tried = lineup->round;
}

void lineup_replace(struct member *leaving, struct member *candidate)
{
    leaving->trial_rank = leaving->lost ? RANK_NONE : leaving->rank;
    leaving->working = false;
    if (!candidate)
        return;
    absolve(candidate);
    candidate->lost = 0;
    candidate->working = true;
}
