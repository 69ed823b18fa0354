/* SPDX-License-Identifier: MIT */
#include "common/bundles/script.h"

#include <ctype.h>
#include <string.h>

#define MARK "#SBATCH"
#define BLANKS " \t\r\v\f"

/* Returns NULL at the end of the line, or at a comment. */
static char *take_word(char **rest)
{
    char *word = *rest + strspn(*rest, BLANKS);
    char *to = word;
    char *from = word;
    char quote = 0;

    if (*word == '\0' || *word == '#')
        return NULL;
    for (; *from && (quote || (!isspace((unsigned char)*from) && *from != '#')); from++) {
        if (*from == '\\' && from[1])
            *to++ = *++from;
        else if (*from == quote)
            quote = 0;
        else if (!quote && (*from == '"' || *from == '\''))
            quote = *from;
        else
            *to++ = *from;
    }
    *rest = isspace((unsigned char)*from) ? from + 1 : to;
    *to = '\0';
    return word;
}

int script_directives(char *script, char *words[SCRIPT_WORDS_MAX])
{
    int count = 0;

    for (char *line; (line = strsep(&script, "\n"));) {
        char first = line[strspn(line, BLANKS)];

        if (first && first != '#')
            break;
        if (strncmp(line, MARK, strlen(MARK)) != 0)
            continue;
        line += strlen(MARK);
        while (count < SCRIPT_WORDS_MAX && (words[count] = take_word(&line)))
            count++;
    }
    return count;
}
