/* SPDX-License-Identifier: GPL-2.0-or-later */

/* Whatever Ray's JSON can ask for, a SPEC can say too. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/pool/bundle_json.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    struct bundle_list request = {0};
    struct bundle_list again = {0};
    struct text spec = {0};

    if (bundle_list_parse_json(&request, text, &(struct error){0}) == 0) {
        bundle_list_format(&request, &spec);
        again.strategy = request.strategy;
        bundle_list_parse(&again, text_string(&spec), NULL);
        assert(bundle_list_equal(&request, &again));
    }
    text_clear(&spec);
    bundle_list_clear(&again);
    bundle_list_clear(&request);
    free(text);
    return 0;
}
