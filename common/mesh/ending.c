/* SPDX-License-Identifier: MIT */
#include "common/mesh/ending.h"

#include <stdlib.h>

#include "common/text/harmless.h"

#define CAUSE_SIZE 512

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
    char cause[CAUSE_SIZE]; /* empty unless it was aborted */
    uint32_t holds;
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

/* The hold keeps a hook that calls back from starting another clean-up inside its own. */
static void clean(struct ending *ending, void (*hook)(void *), enum stage next)
{
    ending->holds++;
    if (hook)
        hook(ending->arg);
    ending->holds--;
    ending->stage = next;
}

static void advance(struct ending *ending)
{
    if (ending->stage == STAGE_BEGUN && ending->holds == 0)
        clean(ending, ending->hooks.clean_local, STAGE_CLEANED_LOCALLY);
    if (ending->stage == STAGE_CLEANED_LOCALLY && ending->holds == 0 &&
        (ending->missing == 0 || ending->overdue))
        clean(ending, ending->hooks.clean_final, STAGE_OVER);
}

bool ending_abort(struct ending *ending, const char *cause)
{
    if (ending_cause(ending))
        return false;
    if (*harmless_string(ending->cause, CAUSE_SIZE, cause) == '\0')
        harmless_string(ending->cause, CAUSE_SIZE, "no reason was given");
    return true;
}

const char *ending_cause(const struct ending *ending)
{
    return ending->cause[0] ? ending->cause : NULL;
}

void ending_hold(struct ending *ending)
{
    ending->holds++;
}

void ending_release(struct ending *ending)
{
    if (ending->holds > 0)
        ending->holds--;
    advance(ending);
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
    if (!ending_is_missing(ending, party))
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

bool ending_is_missing(const struct ending *ending, uint32_t party)
{
    return party < ending->parties && !ending->acknowledged[party];
}

bool ending_is_over(const struct ending *ending)
{
    return ending->stage == STAGE_OVER;
}
