/* SPDX-License-Identifier: MIT */
#include "common/scheduler/hints.h"

#include <stdio.h>
#include <string.h>

#include "common/pool/offers.h"
#include "common/text/hostnames.h"

static int find(const char **value, const char *name, char *const *entries, size_t count,
                struct error *error)
{
    size_t length = strlen(name);

    *value = NULL;
    for (size_t i = 0; i < count && !*value; i++) {
        if (entries[i] && strncmp(entries[i], name, length) == 0 && entries[i][length] == '=')
            *value = entries[i] + length + 1;
    }
    if (*value && strnlen(*value, HINT_MAX + 1) > HINT_MAX)
        return error_set(error, "%s is too long: the limit is %d bytes", name, HINT_MAX);
    return 0;
}

int hints_read(struct hints *hints, char *const *entries, size_t count, struct error *error)
{
    struct hints found = {0};
    const char *ttl;

    if (find(&found.bundles, HINT_BUNDLES, entries, count, error) < 0 ||
        find(&found.resources, HINT_RESOURCES, entries, count, error) < 0 ||
        find(&found.avoid, HINT_AVOID, entries, count, error) < 0 ||
        find(&ttl, HINT_TTL, entries, count, error) < 0)
        return -1;
    if (found.avoid && hostnames_check(found.avoid, error) < 0)
        return error_prefix(error, "--mesh-avoid");
    if (ttl && duration_parse(ttl, &found.ttl, error) < 0)
        return error_prefix(error, "--mesh-ttl");
    *hints = found;
    return 0;
}

int hints_bundles(const struct hints *hints, struct bundle_list *request, struct error *error)
{
    size_t length = strcspn(hints->bundles, " ");
    const char *spec = hints->bundles + length + (hints->bundles[length] == ' ');
    struct offers none = {0};
    enum strategy strategy;
    char word[32];

    snprintf(word, sizeof(word), "%.*s", (int)length, hints->bundles);
    if (strategy_parse(word, &strategy, error) < 0)
        return error_prefix(error, "--mesh-strategy");
    if (hints->resources && offers_add_resources(&none, hints->resources, error) < 0)
        return error_prefix(error, "--mesh-resources");
    if (bundle_list_parse(request, spec, error) < 0)
        return error_prefix(error, "--mesh-bundles");
    request->strategy = strategy;
    return 0;
}
