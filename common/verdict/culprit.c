/* SPDX-License-Identifier: MIT */

/* One failure is chosen: an announced abort, or else the earliest that is not a victim's. Then
 * every failure is compared with it, in time order. One that has the same cause and follows closely
 * joins the culprit; any other can only lower the confidence. */
#include <stdlib.h>

#include "common/verdict/culprit.h"

/* The order of exits that are this close says nothing about which cause came first. */
#define TIE (5 * MILLISECOND)
/* Slurm kills all ranks within this time of one another after an abort. */
#define ABORT_KILL_WINDOW SECOND
/* A culprit may take this much longer to exit than the ranks that it brings down. */
#define SLOW_EXIT (30 * SECOND)
/* Ranks that fail alike with no message are one culprit while no pause between them is longer. */
#define SILENT_GAP SECOND

/* The group to which a failure is assigned; from 0 up, an index into `others`. */
enum {
    GROUP_CULPRIT = -1,
    GROUP_VICTIM = -2,
    GROUP_NONE = -3,
};

struct grouped_failure {
    struct failure failure;
    int group;
};

int failure_compare(const void *a, const void *b)
{
    const struct failure *left = a;
    const struct failure *right = b;

    if (left->time != right->time)
        return left->time < right->time ? -1 : 1;
    return (left->rank > right->rank) - (left->rank < right->rank);
}

/* Whether `a` came more than `margin` before `b`, whatever the errors of their clocks. */
static bool precedes(const struct failure *a, const struct failure *b, int64_t margin)
{
    int64_t error = a->node == b->node ? 0 : a->time_error + b->time_error;

    return b->time - a->time > margin + error;
}

static const struct first_failure *first_of(const struct failures *failures, enum exit_class kind)
{
    return failures->first[kind].present ? &failures->first[kind] : NULL;
}

static const struct first_failure *earlier(const struct first_failure *a,
                                           const struct first_failure *b)
{
    if (!a || !b)
        return a ? a : b;
    return failure_compare(&a->failure, &b->failure) < 0 ? a : b;
}

/* An abort is chosen unless it looks like a reaction to a lost peer or to our own signal. */
static const struct first_failure *choose_with_abort(const struct failures *failures)
{
    const struct first_failure *aborted = first_of(failures, EXIT_ABORTED);
    const struct first_failure *failed = first_of(failures, EXIT_FAILED);
    const struct first_failure *killed = first_of(failures, EXIT_KILLED);

    if (aborted->cause.may_be_victim && killed &&
        precedes(&killed->failure, &aborted->failure, ABORT_KILL_WINDOW))
        return earlier(failed, killed);
    if (aborted->cause.may_be_victim || aborted->on_purpose)
        return earlier(failed, aborted);
    return aborted;
}

static const struct first_failure *choose(const struct failures *failures)
{
    const struct first_failure *victim = first_of(failures, EXIT_VICTIM);
    const struct first_failure *raised = first_of(failures, EXIT_RAISED);
    const struct first_failure *own =
        earlier(first_of(failures, EXIT_FAILED), first_of(failures, EXIT_KILLED));

    if (first_of(failures, EXIT_ABORTED))
        return choose_with_abort(failures);
    /* A stopped rank is only ever blamed to explain victims. */
    if (raised && victim && (!own || earlier(victim, raised) == victim))
        return earlier(own, raised);
    return own ? own : victim;
}

static void limit_confidence(struct blame *blame, enum confidence most)
{
    if (blame->confidence > most)
        blame->confidence = most;
}

static bool is_killed_by_abort(const struct failures *failures, const struct failure *failure)
{
    const struct first_failure *aborted = first_of(failures, EXIT_ABORTED);

    return failure->kind == EXIT_KILLED && aborted &&
           !precedes(failure, &aborted->failure, ABORT_KILL_WINDOW);
}

static int place_among_others(struct blame *blame, size_t *used, const struct failure *failure)
{
    size_t i = 0;

    while (i < *used && blame->others[i].cause_hash != failure->cause_hash)
        i++;
    if (i == *used && i < OTHERS_NAMED)
        blame->others[(*used)++].cause_hash = failure->cause_hash;
    return (int)i;
}

/* For a failure with a different cause. Returns whether it could equally be the culprit. */
static bool compare_with_other(struct blame *blame, const struct failure *failure)
{
    const struct first_failure *chosen = blame->chosen;
    bool both_stopped = failure->kind == EXIT_RAISED && chosen->failure.kind == EXIT_RAISED;

    if (both_stopped ||
        (failure->kind != EXIT_RAISED && !precedes(&chosen->failure, failure, TIE))) {
        limit_confidence(blame, CONFIDENCE_UNSURE);
        return true;
    }
    /* The chosen rank may be a victim whose message we do not know, and this one slow to exit. */
    if (!precedes(&chosen->failure, failure, SLOW_EXIT) &&
        (!chosen->cause.crashed || failure->kind == EXIT_ABORTED))
        limit_confidence(blame, CONFIDENCE_LIKELY);
    return false;
}

static void compare_with_victim(struct blame *blame, const struct failure *failure)
{
    const struct failure *blamed = &blame->chosen->failure;

    /* A victim failed before the chosen rank exited, so that is blamed only by elimination. */
    if (failure->kind == EXIT_VICTIM && precedes(failure, blamed, TIE))
        limit_confidence(blame, precedes(failure, blamed, SLOW_EXIT) ? CONFIDENCE_UNSURE
                                                                     : CONFIDENCE_LIKELY);
}

/* Assigns each failure to a group. They are in time order. */
static void assign_groups(struct blame *blame, const struct failures *failures,
                          struct grouped_failure *all)
{
    const struct first_failure *chosen = blame->chosen;
    const struct failure *latest = &chosen->failure;
    int64_t pause = chosen->cause.error[0] ? SLOW_EXIT : SILENT_GAP;
    size_t others = 0;

    for (struct grouped_failure *each = all; each < all + failures->count; each++) {
        const struct failure *failure = &each->failure;

        if (failure->kind == EXIT_VICTIM || is_killed_by_abort(failures, failure)) {
            each->group = GROUP_VICTIM;
            compare_with_victim(blame, failure);
        } else if (failure->cause_hash == chosen->failure.cause_hash &&
                   !precedes(latest, failure, pause)) {
            each->group = GROUP_CULPRIT;
            latest = failure->time > latest->time ? failure : latest;
            if (failure->rank != chosen->failure.rank)
                limit_confidence(blame, CONFIDENCE_LIKELY);
        } else if (compare_with_other(blame, failure)) {
            each->group = place_among_others(blame, &others, failure);
            blame->others[each->group].rival = true;
        } else {
            each->group = failure->kind == EXIT_RAISED
                              ? GROUP_NONE
                              : place_among_others(blame, &others, failure);
        }
    }
}

static int by_rank(const void *a, const void *b)
{
    const struct failure *left = a;
    const struct failure *right = b;

    return (left->rank > right->rank) - (left->rank < right->rank);
}

static int add_to_group(struct blame *blame, const struct grouped_failure *each)
{
    uint32_t rank = each->failure.rank;

    switch (each->group) {
    case GROUP_NONE:
        return 0;
    case GROUP_VICTIM:
        return rankset_add(&blame->victims, rank, rank);
    case GROUP_CULPRIT:
        if (json_object_set_new(blame->nodes, each->failure.node, json_null()) < 0)
            return -1;
        return rankset_add(&blame->culprit, rank, rank);
    default:
        return rankset_add(&blame->others[each->group].ranks, rank, rank);
    }
}

/* An exit code with no message. A victim may exit like that before its culprit has ended. */
static bool is_unexplained(const struct exit_cause *cause)
{
    return cause->kind == EXIT_FAILED && !cause->crashed && !cause->error[0];
}

static enum confidence confidence_alone(const struct first_failure *chosen, bool closed)
{
    if (chosen->failure.kind == EXIT_VICTIM)
        return CONFIDENCE_UNSURE;
    if (chosen->failure.kind == EXIT_RAISED)
        return chosen->cause.may_be_victim ? CONFIDENCE_UNSURE : CONFIDENCE_LIKELY;
    if (!closed && is_unexplained(&chosen->cause))
        return CONFIDENCE_LIKELY;
    return chosen->cause.may_be_victim ? CONFIDENCE_LIKELY : CONFIDENCE_SURE;
}

int blame_assign(struct blame *blame, const struct failures *failures)
{
    const struct first_failure *victim = first_of(failures, EXIT_VICTIM);

    *blame = (struct blame){.chosen = choose(failures), .nodes = json_object()};
    if (!blame->chosen || !blame->nodes)
        return -1;
    blame->confidence = confidence_alone(blame->chosen, failures->closed);
    blame->symptom = victim ? victim->cause.symptom : "killed in the abort";

    struct grouped_failure *all = calloc(failures->count, sizeof *all);
    int result = 0;

    if (!all)
        return -1;
    for (size_t i = 0; i < failures->count; i++)
        all[i].failure = failures->all[i];
    qsort(all, failures->count, sizeof *all, failure_compare);
    assign_groups(blame, failures, all);
    qsort(all, failures->count, sizeof *all, by_rank);
    for (size_t i = 0; result == 0 && i < failures->count; i++)
        result = add_to_group(blame, &all[i]);
    free(all);
    return result;
}

void blame_clear(struct blame *blame)
{
    rankset_clear(&blame->culprit);
    rankset_clear(&blame->victims);
    json_decref(blame->nodes);
    for (size_t i = 0; i <= OTHERS_NAMED; i++)
        rankset_clear(&blame->others[i].ranks);
    *blame = (struct blame){0};
}
