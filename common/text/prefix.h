/* SPDX-License-Identifier: MIT */
#pragma once

/* Steps through text: over a prefix, or to the next line. */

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

/* The start of the line after `line`, or the end of the text. */
static inline const char *skip_line(const char *line)
{
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}
