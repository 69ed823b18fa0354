/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>

/* Pauses between tries, which double and add up to 10 seconds. Start from {0}. */
struct retry {
    int pauses;
};

/* Pauses and returns true if errno is of a kind that may pass, and time is left. It keeps errno. */
bool retry_after_pause(struct retry *retry);
