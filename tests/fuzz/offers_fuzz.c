/* SPDX-License-Identifier: GPL-2.0-or-later */

/* Offers that are accepted can be printed, read again and placed on. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/pool/offers_json.h"
#include "common/pool/placement.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    struct bundle_list request = {.strategy = (enum strategy)(size % 4)};
    struct placement placement = {0};
    struct offers offers = {0};
    struct error error;

    if (offers_parse_json(&offers, text, &error) == 0) {
        json_t *document = offers_to_json(&offers);
        int result = offers_from_json(&offers, document, &error);

        assert(result == 0);
        json_decref(document);
    }
    offers_add_resources(&offers, text, &error);
    bundle_list_parse(&request, "cpu=1.5:seat=1+2:gpu=0.4+gpu=1:mem=1", NULL);
    placement_find(&request, &offers, 20000, &placement, &error);
    placement_clear(&placement);
    bundle_list_clear(&request);
    offers_clear(&offers);
    free(text);
    return 0;
}
