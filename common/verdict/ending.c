/* SPDX-License-Identifier: MIT */
#include "common/verdict/ending.h"

#include <stdlib.h>

enum stage {
    STAGE_WORKING,
    STAGE_BEGUN,
    STAGE_CLEANED_LOCALLY,
    STAGE_OVER,
};

struct ending {
    struct ending_hooks hooks;
    void *arg;
    enum stage stage;
    bool cleaning;
    int64_t deadline;
    bool overdue;
    uint32_t parties;
    uint32_t missing;
    bool acknowledged[];
};

struct ending *ending_create(uint32_t parties, const struct ending_hooks *hooks, void *arg)
{
    struct ending *ending = calloc(1, sizeof *ending + parties * sizeof(bool));

    if (!ending)
        return NULL;
    ending->hooks = *hooks;
    ending->arg = arg;
    ending->deadline = INT64_MAX;
    ending->parties = parties;
    ending->missing = parties;
    return ending;
}

void ending_destroy(struct ending *ending)
{
    free(ending);
}

/* A hook that calls back must not start another clean-up inside its own. */
static void clean(struct ending *ending, void (*hook)(void *), enum stage next)
{
    ending->cleaning = true;
    if (hook)
        hook(ending->arg);
    ending->cleaning = false;
    ending->stage = next;
}

static void advance(struct ending *ending)
{
    if (ending->cleaning)
        return;
    if (ending->stage == STAGE_BEGUN)
        clean(ending, ending->hooks.clean_local, STAGE_CLEANED_LOCALLY);
    if (ending->stage == STAGE_CLEANED_LOCALLY && (ending->missing == 0 || ending->overdue))
        clean(ending, ending->hooks.clean_final, STAGE_OVER);
}

void ending_begin(struct ending *ending, int64_t deadline)
{
    if (ending->stage == STAGE_WORKING)
        ending->stage = STAGE_BEGUN;
    if (deadline < ending->deadline)
        ending->deadline = deadline;
    advance(ending);
}

void ending_acknowledge(struct ending *ending, uint32_t party)
{
    if (party >= ending->parties || ending->acknowledged[party])
        return;
    ending->acknowledged[party] = true;
    ending->missing--;
    advance(ending);
}

void ending_tick(struct ending *ending, int64_t now)
{
    if (ending->stage != STAGE_WORKING && now >= ending->deadline)
        ending->overdue = true;
    advance(ending);
}

bool ending_is_over(const struct ending *ending)
{
    return ending->stage == STAGE_OVER;
}
