/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The table of phrases by which libraries, run-times and launchers report errors. */

/* The labels of aborts. */
#define ABORT_CALLED "called MPI_Abort"
#define ABORT_FORCED "aborted on an MPI error"

/* What a phrase in a line of stderr says about the rank that wrote it. */
enum meaning {
    MEANS_NOTHING,       /* it may look like an error, but comes with any exit */
    MEANS_VICTIM,        /* a communication library has lost a peer */
    MEANS_SOCKET_ERROR,  /* the same, as any program may log it and survive */
    MEANS_ABORT,         /* the rank is ending the whole step */
    MEANS_ABORT_CODE,    /* the error code of that abort follows */
    MEANS_FATAL,         /* an error of its own that no program survives */
    MEANS_CPP_EXCEPTION, /* the type follows */
    MEANS_TRACEBACK,
    MEANS_WRAPPED,      /* the next exception is the last one under another name */
    MEANS_HANDLING,     /* the next exception came while the last one was handled */
    MEANS_IGNORED,      /* the next exception does not end the program */
    MEANS_MAYBE_VICTIM, /* if this is in an error, another rank may have caused it */
    MEANS_LOGGED_ERROR, /* the program logs an error */
};

struct pattern {
    enum meaning meaning;
    const char *phrase; /* of four bytes or more; it matches in any letter case */
    const char *label;  /* for people; a victim or an abort must have one */
};

/* Of the patterns in `line`, the one that comes first in the table; or NULL. `after` is set to what
 * follows its phrase. Costs O(length), however many patterns there are. */
const struct pattern *pattern_find(const char *line, size_t length, const char **after);

/* Whether `line` has a MEANS_LOGGED_ERROR phrase, whatever else it has. */
bool pattern_has_logged_error(const char *line, size_t length);
