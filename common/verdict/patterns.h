/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The labels of aborts. */
#define ABORT_CALLED "called MPI_Abort"
#define ABORT_FORCED "aborted on an MPI error"

/* What a phrase in a line of stderr says about the rank that wrote it. */
enum meaning {
    MEANS_NOTHING,       /* it may look like an error, but comes with any death */
    MEANS_VICTIM,        /* a communication library has lost a peer */
    MEANS_SYMPTOM,       /* the same in words that any program may log, and survive */
    MEANS_ABORT,         /* the rank is ending the whole step */
    MEANS_ABORT_CODE,    /* the error code of that abort follows */
    MEANS_FATAL,         /* an error of its own that no program survives */
    MEANS_CPP_EXCEPTION, /* the type follows */
    MEANS_TRACEBACK,
    MEANS_WRAPPED,   /* the next exception is the last one under another name */
    MEANS_HANDLING,  /* the next exception came while the last one was handled */
    MEANS_ASIDE,     /* the next exception does not end the program */
    MEANS_DOUBT,     /* if this is in an error, another rank may be behind it */
    MEANS_COMPLAINT, /* the program logs an error */
};

struct pattern {
    enum meaning meaning;
    const char *phrase; /* of four bytes or more; it matches in any letter case */
    const char *label;  /* of a victim or an abort, for people */
};

/* Of the patterns in `line`, the one that comes first in the table; or NULL. `after` is set to what
 * follows its phrase. Costs O(length), however many patterns there are. */
const struct pattern *pattern_find(const char *line, size_t length, const char **after);

/* Whether `line` holds a complaint, whatever else it holds. */
bool pattern_complains(const char *line, size_t length);
