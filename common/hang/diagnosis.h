/* SPDX-License-Identifier: MIT */
#pragma once

#include <jansson.h>

#include "common/status/rankset.h"

/* What srun returns for a hang, as timeout(1) does. */
#define HANG_EXIT_CODE 124

/* Why some ranks stand out in a survey. */
enum oddity {
    ODDITY_NONE,
    ODDITY_AWAITED,   /* others wait, and they do not */
    ODDITY_STOPPED,   /* a signal has stopped them */
    ODDITY_ELSEWHERE, /* more than half of the ranks share a stack, and they do not */
    ODDITY_LEFT,      /* more than half of the ranks have finished, and they have not */
};

struct diagnosis {
    enum oddity oddity;
    struct rankset culprit;
    const json_t *group; /* the culprit's largest; with no culprit, the survey's. NULL if empty */
};

/* Finds the odd ones out. `finished` ranks have ended, and are not in the survey. The caller clears
 * `culprit`. */
struct diagnosis diagnosis_make(const json_t *survey, uint32_t finished);

/* Whether there is a culprit, and it is one that the others can have been waiting for. */
bool diagnosis_names_laggards(const struct diagnosis *diagnosis);

/* What a verdict says that the survey does not. */
struct circumstances {
    const struct rankset *finished;
    const char *nodes; /* the culprit's, with commas between */
    int64_t stall;
    int64_t after;
};

/* A new verdict of the kind "hang". It states facts, and is never sure: one rank's long but finite
 * work looks just the same. */
json_t *diagnosis_verdict(const struct diagnosis *diagnosis, const json_t *survey,
                          const struct circumstances *circumstances);

/* Adds "rank 2" or "ranks 0-1,3" to `out`, shortened if it is long. */
void diagnosis_name_ranks(const struct rankset *ranks, struct text *out);
