/* SPDX-License-Identifier: MIT */
#include <stdlib.h>
#include <string.h>

#include "common/text/sanitize.h"
#include "common/verdict/evidence.h"

#define NODE_NAME_SIZE 256

struct inquest *inquest_create(int64_t attempt_started)
{
    struct inquest *inquest = calloc(1, sizeof *inquest);

    if (!inquest)
        return NULL;
    inquest->started = attempt_started;
    inquest->heard = rankmap_create();
    inquest->nodes = json_object();
    if (!inquest->heard || !inquest->nodes) {
        inquest_destroy(inquest);
        return NULL;
    }
    return inquest;
}

void inquest_destroy(struct inquest *inquest)
{
    if (!inquest)
        return;
    free(inquest->clues);
    rankmap_destroy(inquest->heard);
    json_decref(inquest->nodes);
    free(inquest);
}

int clue_compare(const void *a, const void *b)
{
    const struct clue *left = a;
    const struct clue *right = b;

    if (left->time != right->time)
        return left->time < right->time ? -1 : 1;
    return (left->rank > right->rank) - (left->rank < right->rank);
}

const char *inquest_cause(const struct inquest *inquest, uint64_t likeness)
{
    for (size_t i = 0; i < inquest->cause_count; i++) {
        if (inquest->causes[i].likeness == likeness)
            return inquest->causes[i].text;
    }
    return NULL;
}

static void keep_cause(struct inquest *inquest, uint64_t likeness, const struct autopsy *autopsy)
{
    if (inquest->cause_count == CAUSES_KEPT || inquest_cause(inquest, likeness))
        return;
    inquest->causes[inquest->cause_count].likeness = likeness;
    autopsy_cause(autopsy, inquest->causes[inquest->cause_count++].text);
}

static const char *keep_node(struct inquest *inquest, const char *node)
{
    char name[NODE_NAME_SIZE];

    if (!json_object_get(inquest->nodes, sanitize_string(name, sizeof name, node)))
        json_object_set_new(inquest->nodes, name, json_string(name));
    return json_string_value(json_object_get(inquest->nodes, name));
}

static int keep_clue(struct inquest *inquest, const struct clue *clue)
{
    if (inquest->count == inquest->capacity) {
        size_t capacity = 2 * inquest->capacity + 16;
        struct clue *clues = reallocarray(inquest->clues, capacity, sizeof *clues);

        if (!clues)
            return -1;
        inquest->clues = clues;
        inquest->capacity = capacity;
    }
    if (rankmap_set(inquest->heard, clue->rank, clue->rank, &(struct rankvalue){0}, NULL) < 0)
        return -1;
    inquest->clues[inquest->count++] = *clue;
    return 0;
}

static void keep(struct inquest *inquest, const struct death *death, const struct autopsy *autopsy)
{
    struct witness *first = &inquest->first[autopsy->part];
    const char *tail = last_words_clip(death->tail);
    struct clue clue = {
        .time = death->time,
        .time_error = death->time_error,
        .likeness = autopsy_likeness(autopsy),
        .node = keep_node(inquest, death->node),
        .rank = death->rank,
        .part = autopsy->part,
    };

    if (!clue.node || keep_clue(inquest, &clue) < 0)
        return;
    if (clue.part != PART_VICTIM)
        keep_cause(inquest, clue.likeness, autopsy);
    if (first->present && clue_compare(&first->clue, &clue) < 0)
        return;
    first->present = true;
    first->on_purpose = death->on_purpose;
    first->clue = clue;
    first->autopsy = *autopsy;
    memcpy(first->tail, tail, strlen(tail) + 1);
}

bool inquest_add(struct inquest *inquest, const struct death *death)
{
    struct autopsy autopsy;
    struct rankvalue heard;

    autopsy_perform(death, &autopsy);
    if (autopsy.part != PART_NONE && !rankmap_get(inquest->heard, death->rank, &heard))
        keep(inquest, death, &autopsy);
    return autopsy.part != PART_NONE && autopsy.part != PART_RAISED;
}

void inquest_close(struct inquest *inquest)
{
    inquest->closed = true;
}

bool inquest_only_victims(const struct inquest *inquest)
{
    for (enum part part = 0; part < PART_NONE; part++) {
        if (inquest->first[part].present != (part == PART_VICTIM))
            return false;
    }
    return true;
}
