/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/cli/target.h"

/* News of a job as it comes: from before its controller starts, across its restarts, to its end. */
struct feed {
    struct target target;
    int64_t retry_delay;
};

/* Start from {.target.name = JOB}. Whatever happens after this call comes through feed_next. */
int feed_open(struct feed *feed, struct error *error);

enum feed_news {
    FEED_EVENT,   /* `*event` is new, and the caller's */
    FEED_GAP,     /* events may have been missed: look at the target again */
    FEED_TIMEOUT, /* the steady clock has reached `deadline` */
    FEED_OVER,    /* the job has ended, and the target is its record */
};

enum feed_news feed_next(struct feed *feed, int64_t deadline, json_t **event);
