/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Splits a text into trimmed lines, in place. */
#pragma once

#include <ctype.h>
#include <string.h>

static inline char *line_trim(char *text)
{
    char *end = text + strlen(text);

    while (end > text && isspace((unsigned char)end[-1]))
        *--end = '\0';
    return text + strspn(text, " \t");
}

/* The next line of `*rest`, trimmed. After the last line, `*rest` is NULL. */
static inline char *line_next(char **rest)
{
    return line_trim(strsep(rest, "\n"));
}
