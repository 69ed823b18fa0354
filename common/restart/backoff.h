/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>

/* The pause before something that failed runs again. Start from {0}. */
struct backoff {
    int64_t next;
};

/* Notes a failure after a run of length `ran`, and returns the pause. A run of 5s or more has none,
 * nor has the first shorter one; those that follow it have 500ms, 1s, 2s and so on, up to 30s. */
int64_t backoff_after(struct backoff *backoff, int64_t ran);
