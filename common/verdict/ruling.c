/* SPDX-License-Identifier: MIT */

/* Who is the culprit, and how sure is that?
 *
 * One death is chosen as the witness: an announced abort, else the earliest failure that is not a
 * victim's. Then every death is weighed against it in time order. It joins the culprit if it is
 * alike and follows closely; otherwise it can only lower the confidence. */
#include <stdlib.h>
#include <string.h>

#include "common/verdict/evidence.h"

/* Exits this close say nothing about which cause came first. */
#define TIE (5 * MILLISECOND)
/* Slurm kills all ranks within this time of one another after an abort. */
#define SWEEP SECOND
/* A culprit may take this much longer to exit than the ranks that it brings down. */
#define SLOW_EXIT (30 * SECOND)
/* Ranks that fail alike with no message are one culprit while no pause between them is longer. */
#define SILENT_WAVE SECOND

/* What became of a clue; from 0 up, an index into `others`. */
enum {
    SIDE_CULPRIT = -1,
    SIDE_VICTIM = -2,
    SIDE_NONE = -3,
};

struct weighed {
    struct clue clue;
    int side;
};

/* Whether `a` came more than `margin` before `b`, whatever the errors of their clocks. */
static bool precedes(const struct clue *a, const struct clue *b, int64_t margin)
{
    int64_t error = a->node == b->node ? 0 : a->time_error + b->time_error;

    return b->time - a->time > margin + error;
}

static const struct witness *first_of(const struct inquest *inquest, enum part part)
{
    return inquest->first[part].present ? &inquest->first[part] : NULL;
}

static const struct witness *earlier(const struct witness *a, const struct witness *b)
{
    if (!a || !b)
        return a ? a : b;
    return clue_compare(&a->clue, &b->clue) < 0 ? a : b;
}

/* An abort yields only if it looks like an answer: to a lost peer, or to our own signal. */
static const struct witness *choose_with_abort(const struct inquest *inquest)
{
    const struct witness *aborted = first_of(inquest, PART_ABORTED);
    const struct witness *failed = first_of(inquest, PART_FAILED);
    const struct witness *killed = first_of(inquest, PART_KILLED);

    if (aborted->autopsy.doubtful && killed && precedes(&killed->clue, &aborted->clue, SWEEP))
        return earlier(failed, killed);
    if (aborted->autopsy.doubtful || aborted->on_purpose)
        return earlier(failed, aborted);
    return aborted;
}

static const struct witness *choose(const struct inquest *inquest)
{
    const struct witness *victim = first_of(inquest, PART_VICTIM);
    const struct witness *raised = first_of(inquest, PART_RAISED);
    const struct witness *own =
        earlier(first_of(inquest, PART_FAILED), first_of(inquest, PART_KILLED));

    if (first_of(inquest, PART_ABORTED))
        return choose_with_abort(inquest);
    /* A stopped rank is only ever blamed to explain victims. */
    if (raised && victim && (!own || earlier(victim, raised) == victim))
        return earlier(own, raised);
    return own ? own : victim;
}

static void limit(struct ruling *ruling, enum confidence most)
{
    if (ruling->confidence > most)
        ruling->confidence = most;
}

static bool is_swept(const struct inquest *inquest, const struct clue *clue)
{
    const struct witness *aborted = first_of(inquest, PART_ABORTED);

    return clue->part == PART_KILLED && aborted && !precedes(clue, &aborted->clue, SWEEP);
}

static int place_among_others(struct ruling *ruling, size_t *used, const struct clue *clue)
{
    size_t i = 0;

    while (i < *used && ruling->others[i].likeness != clue->likeness)
        i++;
    if (i == *used && i < OTHERS_NAMED)
        ruling->others[(*used)++].likeness = clue->likeness;
    return (int)i;
}

/* Weighs a death with a cause of its own. Returns whether it might as well be the culprit. */
static bool weigh_other(struct ruling *ruling, const struct clue *clue)
{
    const struct witness *witness = ruling->witness;
    bool both_stopped = clue->part == PART_RAISED && witness->clue.part == PART_RAISED;

    if (both_stopped || (clue->part != PART_RAISED && !precedes(&witness->clue, clue, TIE))) {
        limit(ruling, UNSURE);
        return true;
    }
    /* The witness may be a victim in words that we do not know, and this one slow to exit. */
    if (!precedes(&witness->clue, clue, SLOW_EXIT) &&
        (!witness->autopsy.crashed || clue->part == PART_ABORTED))
        limit(ruling, LIKELY);
    return false;
}

static void weigh_victim(struct ruling *ruling, const struct clue *clue)
{
    const struct clue *blamed = &ruling->witness->clue;

    /* Something had gone wrong before the witness ended, so we know it only by elimination. */
    if (clue->part == PART_VICTIM && precedes(clue, blamed, TIE))
        limit(ruling, precedes(clue, blamed, SLOW_EXIT) ? UNSURE : LIKELY);
}

/* Gives each clue its side. They are in time order. */
static void weigh(struct ruling *ruling, const struct inquest *inquest, struct weighed *all)
{
    const struct witness *witness = ruling->witness;
    const struct clue *latest = &witness->clue;
    int64_t pause = witness->autopsy.error[0] ? SLOW_EXIT : SILENT_WAVE;
    size_t others = 0;

    for (struct weighed *each = all; each < all + inquest->count; each++) {
        const struct clue *clue = &each->clue;

        if (clue->part == PART_VICTIM || is_swept(inquest, clue)) {
            each->side = SIDE_VICTIM;
            weigh_victim(ruling, clue);
        } else if (clue->likeness == witness->clue.likeness && !precedes(latest, clue, pause)) {
            each->side = SIDE_CULPRIT;
            latest = clue->time > latest->time ? clue : latest;
            if (clue->rank != witness->clue.rank)
                limit(ruling, LIKELY);
        } else if (weigh_other(ruling, clue)) {
            each->side = place_among_others(ruling, &others, clue);
            ruling->others[each->side].rival = true;
        } else {
            each->side =
                clue->part == PART_RAISED ? SIDE_NONE : place_among_others(ruling, &others, clue);
        }
    }
}

static int by_rank(const void *a, const void *b)
{
    const struct clue *left = a;
    const struct clue *right = b;

    return (left->rank > right->rank) - (left->rank < right->rank);
}

static int enter(struct ruling *ruling, const struct weighed *weighed)
{
    uint32_t rank = weighed->clue.rank;

    switch (weighed->side) {
    case SIDE_NONE:
        return 0;
    case SIDE_VICTIM:
        return rankset_add(&ruling->victims, rank, rank);
    case SIDE_CULPRIT:
        if (json_object_set_new(ruling->nodes, weighed->clue.node, json_null()) < 0)
            return -1;
        return rankset_add(&ruling->culprit, rank, rank);
    default:
        return rankset_add(&ruling->others[weighed->side].ranks, rank, rank);
    }
}

/* It gave up, and did not say why. A victim may do just that, before its culprit has ended. */
static bool is_unexplained(const struct autopsy *autopsy)
{
    return autopsy->part == PART_FAILED && !autopsy->crashed && !autopsy->error[0];
}

static enum confidence confidence_alone(const struct witness *witness, bool closed)
{
    if (witness->clue.part == PART_VICTIM)
        return UNSURE;
    if (witness->clue.part == PART_RAISED)
        return witness->autopsy.doubtful ? UNSURE : LIKELY;
    if (!closed && is_unexplained(&witness->autopsy))
        return LIKELY;
    return witness->autopsy.doubtful ? LIKELY : SURE;
}

int ruling_make(struct ruling *ruling, const struct inquest *inquest)
{
    const struct witness *victim = first_of(inquest, PART_VICTIM);

    *ruling = (struct ruling){.witness = choose(inquest), .nodes = json_object()};
    if (!ruling->witness || !ruling->nodes)
        return -1;
    ruling->confidence = confidence_alone(ruling->witness, inquest->closed);
    ruling->symptom = victim ? victim->autopsy.symptom : "killed in the abort";

    struct weighed *all = calloc(inquest->count, sizeof *all);
    int result = 0;

    if (!all)
        return -1;
    for (size_t i = 0; i < inquest->count; i++)
        all[i].clue = inquest->clues[i];
    qsort(all, inquest->count, sizeof *all, clue_compare);
    weigh(ruling, inquest, all);
    qsort(all, inquest->count, sizeof *all, by_rank);
    for (size_t i = 0; result == 0 && i < inquest->count; i++)
        result = enter(ruling, &all[i]);
    free(all);
    return result;
}

void ruling_clear(struct ruling *ruling)
{
    rankset_clear(&ruling->culprit);
    rankset_clear(&ruling->victims);
    json_decref(ruling->nodes);
    for (size_t i = 0; i <= OTHERS_NAMED; i++)
        rankset_clear(&ruling->others[i].ranks);
    *ruling = (struct ruling){0};
}
