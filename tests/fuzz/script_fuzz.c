/* SPDX-License-Identifier: GPL-2.0-or-later */

/* The words of a script's directives lie within it, in order, and span no lines. */
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "common/bundles/script.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *script = strndup((const char *)data, size);
    char *words[SCRIPT_WORDS_MAX];
    int count = script_directives(script, words);

    for (int i = 0; i < count; i++) {
        assert(words[i] + strlen(words[i]) <= script + size && !strchr(words[i], '\n'));
        assert(i == 0 || words[i] > words[i - 1] + strlen(words[i - 1]));
    }
    free(script);
    return 0;
}
