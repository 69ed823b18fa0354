/* SPDX-License-Identifier: MIT */
/* Retries after transient file system errors, with pauses that double and add up to 10 seconds. */
#pragma once

#include <stdbool.h>

/* Start from {0}. */
struct retry {
    int pauses;
};

/* Sleeps and returns true if errno is transient and time is left. Keeps errno. */
bool retry_after_pause(struct retry *retry);
