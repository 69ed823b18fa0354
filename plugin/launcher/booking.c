/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/booking.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/pool/request_json.h"
#include "common/text/sanitize.h"

/* A strategy from a weaker source than the bundles gives way to one that their file names. */
static int read_bundles(struct booking *booking, const struct settings *settings,
                        struct error *error)
{
    const char *strategy = settings_text(settings, SETTING_STRATEGY);
    bool outranks = settings->origin[SETTING_STRATEGY] >= settings->origin[SETTING_BUNDLES];
    struct text spec = {0};

    if (request_load(&booking->request, settings_text(settings, SETTING_BUNDLES),
                     outranks ? strategy : NULL, error) < 0)
        return error_prefix(error, "--mesh-bundles");
    if (booking->request.strategy == STRATEGY_PACK)
        strategy_parse(strategy, &booking->request.strategy, NULL);
    request_format(&booking->request, &spec);
    booking->spec = text_take(&spec);
    return booking->spec ? 0 : error_set(error, "out of memory");
}

static int read_lease(struct booking *booking, const struct launch *launch, struct error *error)
{
    const struct settings *settings = &launch->settings;

    if (settings->origin[SETTING_LEASE] == settings->origin[SETTING_BUNDLES])
        return error_set(error, "a lease has its bundles already: give --mesh-lease or "
                                "--mesh-bundles, not both");
    if (settings_number(settings, SETTING_SPARES) > 0)
        return error_set(error, "a lease cannot move to a spare: use --mesh-bundles, or leave out "
                                "--mesh-spares");
    booking->lease = settings_text(settings, SETTING_LEASE);
    return 0;
}

struct booking *booking_of(struct launch *launch, struct error *error)
{
    const struct settings *settings = &launch->settings;
    bool leased = launch->tool == TOOL_SRUN && settings_text(settings, SETTING_LEASE) &&
                  settings->origin[SETTING_LEASE] >= settings->origin[SETTING_BUNDLES];

    if (launch->booking)
        return launch->booking;

    struct booking *booking = calloc(1, sizeof(*booking));

    if (!booking)
        error_set(error, "out of memory");
    else if ((leased ? read_lease(booking, launch, error)
                     : read_bundles(booking, settings, error)) < 0)
        booking_destroy(booking);
    else
        launch->booking = booking;
    return launch->booking;
}

int booking_check_tasks(const struct booking *booking, const char *tasks, struct error *error)
{
    uint32_t count = booking->request.bundle_count;

    if (!tasks || strtoul(tasks, NULL, 10) == count)
        return 0;
    return error_set(error,
                     "-n %s disagrees with --mesh-bundles, which has %" PRIu32
                     " bundle%s, one for each rank: leave out -n",
                     SANITIZED(tasks, 32), count, count == 1 ? "" : "s");
}

void booking_destroy(struct booking *booking)
{
    if (!booking)
        return;
    request_clear(&booking->request);
    free(booking->spec);
    free(booking);
}
