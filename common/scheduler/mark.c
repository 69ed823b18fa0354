/* SPDX-License-Identifier: MIT */
#include "common/scheduler/mark.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/units.h"

#define OPENING "mesh-lease{expired="

struct mark_word mark_word(uint32_t restarts, int64_t since)
{
    struct mark_word word;

    snprintf(word.text, sizeof(word.text), "expired=%" PRIu32 "@%" PRId64, restarts,
             since / SECOND);
    return word;
}

/* Returns what follows a number and its `closer`, or NULL. */
static const char *read_number(const char *at, size_t digits_max, char closer, int64_t *number)
{
    size_t digits = strspn(at, "0123456789");

    if (digits == 0 || digits > digits_max || at[digits] != closer)
        return NULL;
    *number = strtoll(at, NULL, 10);
    return at + digits + 1;
}

bool mark_read(struct mark *mark, const char *comment)
{
    if (!comment)
        return false;

    const char *space = strrchr(comment, ' ');
    const char *at = space ? space + 1 : comment;
    int64_t restarts;
    int64_t seconds;

    if (strncmp(at, OPENING, strlen(OPENING)) != 0)
        return false;
    at = read_number(at + strlen(OPENING), 9, '@', &restarts);
    at = at ? read_number(at, 11, '}', &seconds) : NULL;
    if (!at || *at)
        return false;
    *mark =
        (struct mark){(uint32_t)restarts, seconds * SECOND, space ? (size_t)(space - comment) : 0};
    return true;
}
