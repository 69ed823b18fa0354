/* SPDX-License-Identifier: GPL-2.0-or-later */

/* A SPEC that is accepted prints as one that means the same, and can be given to placement. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/pool/placement.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void describe(const struct bundle_list *request)
{
    struct resources all_sizes = request->resources;
    struct bundle_list again = {.strategy = request->strategy};
    struct text spec = {0};

    all_sizes.sizes = (uint16_t)(~0U << RESOURCE_CUSTOM);
    bundle_list_describe(request, &all_sizes, &spec);
    bundle_list_parse(&again, text_string(&spec), NULL);
    assert(bundle_list_equal(request, &again));
    bundle_list_clear(&again);
    text_clear(&spec);
}

static void place(const struct bundle_list *request)
{
    struct placement placement = {0};
    struct offers offers = {0};

    for (int n = 1; n <= 4; n++) {
        struct offer *offer = offers_add(&offers, (char[]){'n', (char)('0' + n), 0}, NULL);

        offer->amounts[RESOURCE_CPU] = 8 * n * AMOUNT_ONE;
        offer->amounts[RESOURCE_MEM] = AMOUNT_MAX / n;
        offer->cpu_scraps = n / 2 * AMOUNT_ONE;
        offer_set_gpus(offer, (n - 1) * 3 * AMOUNT_ONE / 2);
    }
    offers_add_resources(&offers, "seat=2,disk=1P", NULL);
    if (placement_find(request, &offers, 20000, &placement, &(struct error){0}) == FIT_YES)
        assert(placement.locations[request->bundle_count - 1].node < offers.count);
    placement_clear(&placement);
    offers_clear(&offers);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *spec = strndup((const char *)data, size);
    struct bundle_list request = {.strategy = (enum strategy)(size % 4)};
    struct bundle_list again = request;
    struct text canonical = {0};

    if (bundle_list_parse(&request, spec, &(struct error){0}) == 0) {
        bundle_list_format(&request, &canonical);
        bundle_list_parse(&again, text_string(&canonical), NULL);
        assert(bundle_list_equal(&request, &again) &&
               bundle_list_hash(&request) == bundle_list_hash(&again));
        describe(&request);
        place(&request);
    }
    text_clear(&canonical);
    bundle_list_clear(&again);
    bundle_list_clear(&request);
    free(spec);
    return 0;
}
