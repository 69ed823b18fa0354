/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/line.h"

#include <ctype.h>
#include <string.h>

char *line_trim(char *text)
{
    char *end = text + strlen(text);

    while (end > text && isspace((unsigned char)end[-1]))
        *--end = '\0';
    return text + strspn(text, " \t");
}

char *line_next(char **rest)
{
    return line_trim(strsep(rest, "\n"));
}
