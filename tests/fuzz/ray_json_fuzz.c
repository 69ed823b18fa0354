/* SPDX-License-Identifier: GPL-2.0-or-later */

/* Whatever Ray's JSON can ask for, a SPEC can say too. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/pool/request_json.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    struct request request = {0};
    struct request again = {0};
    struct text spec = {0};

    if (request_parse_json(&request, text, &(struct error){0}) == 0) {
        request_format(&request, &spec);
        again.strategy = request.strategy;
        request_parse(&again, text_string(&spec), NULL);
        assert(request_equal(&request, &again));
    }
    text_clear(&spec);
    request_clear(&again);
    request_clear(&request);
    free(text);
    return 0;
}
