/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/verdict/evidence.h"

/* Finds the ranks that stand out in a set of samples, and words the verdict on a hang. */

/* Why some ranks stand out. */
enum outlier {
    OUTLIER_NONE,
    OUTLIER_AWAITED,   /* others wait, and they do not */
    OUTLIER_STOPPED,   /* a signal has stopped them */
    OUTLIER_ELSEWHERE, /* more than half of the ranks share a stack, and they do not */
    OUTLIER_LEFT,      /* more than half of the ranks have finished, and they have not */
};

struct diagnosis {
    enum outlier outlier;
    struct rankset culprit;
    const json_t *group; /* the culprit's largest; with no culprit, the largest of all; or NULL */
};

/* `finished` ranks have ended, and have no samples. The caller clears `culprit`. */
struct diagnosis diagnosis_make(const json_t *samples, uint32_t finished);

/* Whether there is a culprit, and it is one that the others can have been waiting for. */
bool diagnosis_shows_stall(const struct diagnosis *diagnosis);

/* A new verdict from EVIDENCE_NO_PROGRESS, whose `nodes` are the culprit's; `now` counts from the
 * start of the attempt. It is never sure: one rank's long but finite work looks just the same. */
struct verdict *diagnosis_verdict(const struct diagnosis *diagnosis, const struct evidence *hang,
                                  int64_t now);
