/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/claim.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/pool/request_json.h"
#include "common/text/harmless.h"

/* A strategy from a weaker source than the bundles gives way to one that their file names. */
static int read_bundles(struct claim *claim, const struct settings *settings, struct error *error)
{
    const char *strategy = settings_text(settings, SETTING_STRATEGY);
    bool outranks = settings->origin[SETTING_STRATEGY] >= settings->origin[SETTING_BUNDLES];
    struct text spec = {0};

    if (request_load(&claim->request, settings_text(settings, SETTING_BUNDLES),
                     outranks ? strategy : NULL, error) < 0)
        return error_prefix(error, "--mesh-bundles");
    if (claim->request.strategy == STRATEGY_PACK)
        strategy_parse(strategy, &claim->request.strategy, NULL);
    request_format(&claim->request, &spec);
    claim->spec = text_take(&spec);
    return claim->spec ? 0 : error_set(error, "out of memory");
}

static int read_lease(struct claim *claim, const struct launch *launch, struct error *error)
{
    const struct settings *settings = &launch->settings;

    if (settings->origin[SETTING_LEASE] == settings->origin[SETTING_BUNDLES])
        return error_set(error, "a lease has its bundles already: give --mesh-lease or "
                                "--mesh-bundles, not both");
    if (settings_number(settings, SETTING_SPARES) > 0)
        return error_set(error, "a lease cannot move to a spare: use --mesh-bundles, or leave out "
                                "--mesh-spares");
    claim->lease = settings_text(settings, SETTING_LEASE);
    return 0;
}

struct claim *claim_of(struct launch *launch, struct error *error)
{
    const struct settings *settings = &launch->settings;
    bool leased = launch->tool == TOOL_SRUN && settings_text(settings, SETTING_LEASE) &&
                  settings->origin[SETTING_LEASE] >= settings->origin[SETTING_BUNDLES];

    if (launch->claim)
        return launch->claim;

    struct claim *claim = calloc(1, sizeof(*claim));

    if (!claim)
        error_set(error, "out of memory");
    else if ((leased ? read_lease(claim, launch, error) : read_bundles(claim, settings, error)) < 0)
        claim_destroy(claim);
    else
        launch->claim = claim;
    return launch->claim;
}

int claim_check_tasks(const struct claim *claim, const char *tasks, struct error *error)
{
    uint32_t count = claim->request.bundle_count;

    if (!tasks || strtoul(tasks, NULL, 10) == count)
        return 0;
    return error_set(error,
                     "-n %s disagrees with --mesh-bundles, which has %" PRIu32
                     " bundle%s, one for each rank: leave out -n",
                     HARMLESS(tasks, 32), count, count == 1 ? "" : "s");
}

void claim_destroy(struct claim *claim)
{
    if (!claim)
        return;
    request_clear(&claim->request);
    free(claim->spec);
    free(claim);
}
