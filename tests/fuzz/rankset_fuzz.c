/* SPDX-License-Identifier: GPL-2.0-or-later */

/* Any text that parses must give sorted ranges, which format and parse back to the same set. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/status/rankset.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *input = strndup((const char *)data, size);
    struct rankset set = {0};
    struct rankset again = {0};
    struct text text = {0};
    struct error error;

    if (input && rankset_parse(&set, input, &error) == 0) {
        rankset_format(&set, &text);
        rankset_parse(&again, text_string(&text), &error);
        assert(again.count == set.count);
        for (size_t i = 0; i < set.count; i++) {
            assert(set.ranges[i].first <= set.ranges[i].last && set.ranges[i].last < RANK_LIMIT);
            assert(i == 0 || set.ranges[i].first > set.ranges[i - 1].last + 1);
            assert(memcmp(&set.ranges[i], &again.ranges[i], sizeof *set.ranges) == 0);
        }
    }
    text_clear(&text);
    rankset_clear(&again);
    rankset_clear(&set);
    free(input);
    return 0;
}
