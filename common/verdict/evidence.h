/* SPDX-License-Identifier: MIT */
#pragma once

/* What an inquest holds, and what is concluded from it. Only for the files behind verdict.h. */

#include "common/status/rankmap.h"
#include "common/verdict/autopsy.h"

/* The little that is kept of every death that played a part. */
struct clue {
    int64_t time;
    int64_t time_error;
    uint64_t likeness;
    const char *node; /* the same pointer for the same name */
    uint32_t rank;
    enum part part;
};

/* All of a death. A verdict only ever quotes the earliest of a part, so only those are kept. */
struct witness {
    bool present;
    bool on_purpose;
    struct clue clue;
    struct autopsy autopsy;
    char tail[TAIL_LIMIT + 1];
};

#define CAUSES_KEPT 32

struct inquest {
    int64_t started;
    bool closed;
    struct clue *clues;
    size_t count;
    size_t capacity;
    struct rankmap *heard; /* the ranks that have a clue */
    json_t *nodes;         /* each node's name, under itself */
    struct witness first[PART_NONE];
    struct {
        uint64_t likeness;
        char text[CAUSE_SIZE];
    } causes[CAUSES_KEPT];
    size_t cause_count;
};

/* Orders clues by time, and then by rank. For qsort. */
int clue_compare(const void *a, const void *b);

/* The cause of a death of that likeness, or NULL if there were too many causes to keep it. */
const char *inquest_cause(const struct inquest *inquest, uint64_t likeness);

enum confidence {
    UNSURE,
    LIKELY,
    SURE,
};

#define OTHERS_NAMED 3

/* Failed ranks that are neither the culprit nor victims. */
struct others {
    struct rankset ranks;
    uint64_t likeness;
    bool rival; /* the evidence would allow them to be the culprit */
};

struct ruling {
    const struct witness *witness; /* the first of the culprit; with none, the first victim */
    enum confidence confidence;
    struct rankset culprit;
    json_t *nodes; /* the culprit's, as keys */
    struct rankset victims;
    const char *symptom;
    struct others others[OTHERS_NAMED + 1]; /* by cause, earliest first; the last has the rest */
};

/* Weighs the evidence. Returns 0, or -1 if no rank has failed or memory ran out. Either way the
 * caller clears `ruling`, which is valid until the inquest changes. */
int ruling_make(struct ruling *ruling, const struct inquest *inquest);
void ruling_clear(struct ruling *ruling);
