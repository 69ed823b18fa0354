/* SPDX-License-Identifier: MIT */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/restart/suspicion.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Whatever is read can be weighed, and is read back whole once it has been written. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    struct suspicion first = {0};
    struct suspicion second = {0};
    struct text stored = {0};

    if (suspicion_parse(&first, text, NULL) == 0) {
        for (size_t i = 0; i < first.count; i++) {
            const struct evidence *evidence = &first.evidence[i];

            assert(suspicion_ends(&first, evidence->node, evidence->time) >= evidence->time);
        }
        suspicion_format(&first, &stored);
        suspicion_parse(&second, stored.data, NULL);
        assert(second.count == first.count);
    }
    suspicion_clear(&first);
    suspicion_clear(&second);
    text_clear(&stored);
    free(text);
    return 0;
}
