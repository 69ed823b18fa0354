/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>

/* Exponential back-off: the delay before a failed attempt or rank runs again. Start from {0}. */
struct backoff {
    int64_t next;
};

/* Records a failure after a run of length `ran`, and returns the delay. It is 0 after a run of 5s
 * or more, and after the first shorter one. Further short runs get 500ms, 1s, 2s and so on, up to
 * 30s. */
int64_t backoff_after(struct backoff *backoff, int64_t ran);
