/* SPDX-License-Identifier: GPL-2.0-or-later */
/* All that slurmctld reads of a user's text. Each line is an entry of a job, and also its Comment.
 */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/pool/placement.h"
#include "common/scheduler/hints.h"
#include "common/scheduler/lease_mark.h"
#include "common/scheduler/totals.h"
#include "common/text/hostnames.h"

#define ENTRIES_MAX 8
#define NODES 3

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void count_name(const char *name, void *count)
{
    assert(*name && strlen(name) < HOSTNAME_SIZE);
    ++*(int *)count;
}

static void place(const struct bundle_list *request, const char *resources)
{
    struct placement placement = {0};
    struct offers offers = {0};

    for (int node = 0; node < NODES; node++) {
        struct offer *offer = offers_add(&offers, "node", NULL);

        offer->amounts[RESOURCE_CPU] = 8 * AMOUNT_ONE;
        offer->amounts[RESOURCE_MEM] = 16000 * AMOUNT_ONE;
        offer_set_gpus(offer, node * AMOUNT_ONE);
    }
    if (resources)
        offers_add_resources(&offers, resources, NULL);
    if (placement_find(request, &offers, 20000, &placement, NULL) == FIT_YES) {
        for (uint32_t bundle = 0; bundle < request->bundle_count; bundle++)
            assert(placement.locations[bundle].node < NODES);
    }
    placement_clear(&placement);
    offers_clear(&offers);
}

static void use(const struct hints *hints)
{
    struct bundle_list request = {0};
    int names = 0;

    if (hints->avoid)
        hostnames_visit(hints->avoid, count_name, &names);
    assert(names <= HOSTNAMES_MAX);
    if (hints->bundles && hints_bundles(hints, &request, NULL) == 0) {
        struct totals totals = totals_of(&request);

        assert(totals.cpus >= totals_round_up(bundle_list_total(&request, RESOURCE_CPU)));
        assert(totals.gpus >= totals_round_up(bundle_list_total(&request, RESOURCE_GPU)));
        place(&request, hints->resources);
    }
    bundle_list_clear(&request);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    char *entries[ENTRIES_MAX];
    size_t count = 0;
    struct hints hints;
    struct error error;
    struct lease_mark mark;

    for (char *rest = text; rest && count < ENTRIES_MAX; count++) {
        entries[count] = strsep(&rest, "\n");
        assert(!lease_mark_read(&mark, entries[count]) || mark.offset < strlen(entries[count]));
    }
    if (hints_read(&hints, entries, count, &error) == 0)
        use(&hints);
    free(text);
    return 0;
}
