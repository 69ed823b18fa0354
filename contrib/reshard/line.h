/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Trims the white space around a line of a key map or a list of inputs, in place. */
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
