/* SPDX-License-Identifier: MIT */
#include "common/scheduler/lease_mark.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/units.h"

#define OPENING "mesh-lease{expired="

struct lease_mark_word lease_mark_word(uint32_t restarts, int64_t since)
{
    struct lease_mark_word word;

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

/* In a Comment that is a JSON object, the mark ends the string of the last member. */
static bool is_end(const char *rest)
{
    return !*rest || (strncmp(rest, "\"}", 2) == 0 && !rest[2 + strspn(rest + 2, " \t\r\n")]);
}

bool lease_mark_read(struct lease_mark *mark, const char *comment)
{
    const char *start = NULL;
    int64_t restarts;
    int64_t seconds;

    for (const char *at = comment; at && (at = strstr(at, OPENING)); at++)
        start = at;
    if (!start)
        return false;

    const char *end = read_number(start + strlen(OPENING), 9, '@', &restarts);

    end = end ? read_number(end, 11, '}', &seconds) : NULL;
    if (!end || !is_end(end))
        return false;
    if (start > comment && start[-1] == ' ')
        start--;
    else if (start > comment && !(*end && start[-1] == '"'))
        return false;
    *mark = (struct lease_mark){(uint32_t)restarts, seconds * SECOND, (size_t)(start - comment),
                                (size_t)(end - start)};
    return true;
}

void lease_mark_remove(const struct lease_mark *mark, char *comment)
{
    const char *rest = comment + mark->offset + mark->length;

    memmove(comment + mark->offset, rest, strlen(rest) + 1);
}
