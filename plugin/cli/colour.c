/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/colour.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct {
    const char *word;
    const char *colour;
} colours[] = {
    {"Initializing", "\033[36m"}, {"Running", "\033[32m"},  {"Stopping", "\033[33m"},
    {"Stopped", "\033[34m"},      {"Failed", "\033[1;31m"}, {"Timeout", "\033[1;35m"},
    {"Unknown", "\033[1;33m"},
};

const char *colour_of(const char *word)
{
    for (size_t i = 0; i < sizeof(colours) / sizeof(*colours); i++) {
        if (strcmp(word, colours[i].word) != 0)
            continue;

        const char *refused = getenv("NO_COLOR");
        const char *terminal = getenv("TERM");

        if (isatty(STDOUT_FILENO) && !(refused && *refused) &&
            !(terminal && strcmp(terminal, "dumb") == 0))
            return colours[i].colour;
    }
    return "";
}
