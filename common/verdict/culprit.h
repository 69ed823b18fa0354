/* SPDX-License-Identifier: MIT */
#pragma once

/* Chooses the culprit among the failures of an attempt. Only failure_set.c uses this. */
#include "common/verdict/classify.h"

/* The little that is kept of every exit that is not clean. */
struct failure {
    int64_t time;
    int64_t time_error;
    uint64_t cause_hash;
    const char *node; /* the same pointer for the same name */
    uint32_t rank;
    enum exit_class kind;
};

/* A verdict quotes only the earliest exit of a class, so only that one is kept whole. */
struct first_failure {
    bool present;
    bool on_purpose;
    struct failure failure;
    struct exit_cause cause;
    char tail[TAIL_LIMIT + 1];
};

struct failures {
    struct failure *all;
    size_t count;
    struct first_failure first[EXIT_CLEAN]; /* by class */
    bool closed;                            /* see failure_set_close */
};

/* Orders failures by time, and then by rank. For qsort. */
int failure_compare(const void *a, const void *b);

#define OTHERS_NAMED 3

/* Failed ranks that are neither the culprit nor victims. */
struct others {
    struct rankset ranks;
    uint64_t cause_hash;
    bool rival; /* the evidence would allow them to be the culprit */
};

struct blame {
    const struct first_failure *chosen; /* the culprit's first; with no culprit, the first victim */
    enum confidence confidence;
    struct rankset culprit;
    json_t *nodes; /* the culprit's, as keys */
    struct rankset victims;
    const char *symptom;
    struct others others[OTHERS_NAMED + 1]; /* by cause, earliest first; the last has the rest */
};

/* Returns 0, or -1 if no rank has failed or memory ran out. Either way the caller clears `blame`,
 * which is valid until `failures` changes. */
int blame_assign(struct blame *blame, const struct failures *failures);
void blame_clear(struct blame *blame);
