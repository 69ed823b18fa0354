/* SPDX-License-Identifier: MIT */
#pragma once

/* Tests how a string starts. */

#include <stdbool.h>
#include <string.h>

static inline bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

/* The rest of `string` after `prefix`, or NULL if it does not start with `prefix`. */
static inline const char *skip_prefix(const char *string, const char *prefix)
{
    return starts_with(string, prefix) ? string + strlen(prefix) : NULL;
}
