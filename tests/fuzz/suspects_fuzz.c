/* SPDX-License-Identifier: MIT */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/restart/suspect_list.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Any list that parses can be scored, and keeps all its entries when formatted and parsed again. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    struct suspect_list first = {0};
    struct suspect_list second = {0};
    struct text stored = {0};

    if (suspect_list_parse(&first, text, NULL) == 0) {
        for (size_t i = 0; i < first.count; i++) {
            const struct suspect_entry *evidence = &first.evidence[i];

            assert(suspect_list_ends(&first, evidence->node, evidence->time) >= evidence->time);
        }
        suspect_list_format(&first, &stored);
        suspect_list_parse(&second, stored.data, NULL);
        assert(second.count == first.count);
    }
    suspect_list_clear(&first);
    suspect_list_clear(&second);
    text_clear(&stored);
    free(text);
    return 0;
}
