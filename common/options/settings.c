/* SPDX-License-Identifier: MIT */
#include "common/options/settings.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/options/values.h"
#include "common/text/escape.h"
#include "common/text/sanitize.h"

#define NAMED(lower, upper) .key = (lower), .flag = "mesh-" lower, .variable = "SMESH_" upper

static const struct setting_info table[SETTING_COUNT] = {
    [SETTING_NAME] = {.key = "name",
                      .flag = "mesh",
                      .variable = "SMESH_NAME",
                      .argument = "NAME",
                      .help = "Track this step's ranks, as the mesh NAME (default: the step id)",
                      .parse = value_name},
    [SETTING_SHAPE] = {NAMED("shape", "SHAPE"), .argument = "DIM=N,...",
                       .help = "Named dimensions, the last one fastest; one size may be -1",
                       .parse = value_shape},
    [SETTING_ENV] = {NAMED("env", "ENV"), .argument = "torch|none", .fallback = "none",
                     .help = "With torch, ranks get RANK, MASTER_ADDR and the like",
                     .parse = value_env},
    [SETTING_ON_FAILURE] = {NAMED("on-failure", "ON_FAILURE"), .argument = "POLICY",
                            .fallback = "warn", .help = "When a rank fails: " POLICIES_ON_FAILURE,
                            .live = true, .parse = value_on_failure},
    [SETTING_RESTARTS] = {NAMED("restarts", "RESTARTS"), .argument = "N", .fallback = "3",
                          .help = "The most restarts of the mesh, or respawns of each rank",
                          .parse = value_count},
    [SETTING_SPARES] = {NAMED("spares", "SPARES"), .argument = "N", .fallback = "0",
                        .help = "Keep N nodes free, to replace lost or suspect ones",
                        .parse = value_count},
    [SETTING_HANG] = {NAMED("hang", "HANG"), .argument = "TIME|off", .fallback = "10m",
                      .help = "The mesh is hung after this long with no progress", .live = true,
                      .parse = value_time_or_off},
    [SETTING_ON_HANG] = {NAMED("on-hang", "ON_HANG"), .argument = "POLICY", .fallback = "warn",
                         .help = "When the mesh hangs: " POLICIES_ON_HANG, .live = true,
                         .parse = value_on_hang},
    [SETTING_READY] = {NAMED("ready", "READY"), .argument = "TIME|off", .fallback = "off",
                       .help = "Each rank must send READY=1 within this time", .live = true,
                       .parse = value_time_or_off},
    [SETTING_WATCHDOG] = {NAMED("watchdog", "WATCHDOG"), .argument = "TIME|off", .fallback = "off",
                          .help = "Each rank must send WATCHDOG=1 this often", .live = true,
                          .parse = value_time_or_off},
    [SETTING_LOST] = {NAMED("lost", "LOST"), .argument = "TIME", .fallback = "30s",
                      .help = "A node is lost when it has not responded for this long",
                      .live = true, .parse = value_lost},
    [SETTING_GRACE] = {NAMED("grace", "GRACE"), .argument = "TIME", .fallback = "10s",
                       .help = "The time from SIGTERM to SIGKILL when the mesh stops a rank",
                       .live = true, .parse = value_time},
    [SETTING_BUNDLES] = {NAMED("bundles", "BUNDLES"), .argument = "SPEC|@FILE",
                         .help = "One rank for each bundle of resources", .no_site_default = true,
                         .parse = value_bundles},
    [SETTING_STRATEGY] = {NAMED("strategy", "STRATEGY"), .argument = "STRATEGY", .fallback = "pack",
                          .help = "How to place bundles: pack, spread, strict-pack, strict-spread",
                          .parse = value_strategy},
    [SETTING_LEASE] = {NAMED("lease", "LEASE"), .argument = "ID",
                       .help = "Run on the bundles of a lease already held",
                       .no_site_default = true, .parse = value_lease},
    [SETTING_RESOURCES] = {NAMED("resources", "RESOURCES"), .argument = "NAME=N,...",
                           .help = "More resources that each node adds to the job's pool",
                           .of_job = true, .parse = value_resources},
    [SETTING_IDLE] = {NAMED("idle", "IDLE"), .argument = "TIME|off", .fallback = "off",
                      .help = "Release nodes that are idle for this long; end the job if all are",
                      .of_job = true, .parse = value_time_or_off},
    [SETTING_TTL] = {NAMED("ttl", "TTL"), .argument = "TIME|off", .fallback = "off",
                     .help = "Let pending jobs reclaim the job when it is unused for this long",
                     .of_job = true, .parse = value_time_or_off},
    [SETTING_AVOID] = {NAMED("avoid", "AVOID"), .argument = "HOSTLIST",
                       .help = "Use these nodes only if the job cannot start now without them",
                       .of_job = true, .parse = value_hosts},
};

const struct setting_info *setting_info(enum setting setting)
{
    return &table[setting];
}

static bool is_spelling_of(const char *typed, const char *key)
{
    for (; *typed; typed++, key++) {
        if ((*typed == '_' ? '-' : tolower((unsigned char)*typed)) != *key)
            return false;
    }
    return *key == '\0';
}

enum setting setting_find(const char *key)
{
    enum setting setting = 0;

    while (setting < SETTING_COUNT && !is_spelling_of(key, table[setting].key) &&
           !is_spelling_of(key, table[setting].flag))
        setting++;
    return setting;
}

void settings_clear(struct settings *settings)
{
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        free(settings->text[setting]);
    *settings = (struct settings){0};
}

/* A copy without the spaces, or the CR of a script saved on Windows, around it. */
static char *trimmed(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;

    size_t length = strlen(text);

    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    return strndup(text, length);
}

int settings_set(struct settings *settings, enum setting setting, const char *text,
                 enum origin origin, struct error *error)
{
    if (strlen(text) > SETTING_TEXT_MAX)
        return error_set(error, "%s is too long: the limit is %d bytes", SANITIZED(text, 48),
                         SETTING_TEXT_MAX);

    char *copy = trimmed(text);

    if (!copy)
        return error_errno(error, "%s", SANITIZED(text, 48));

    int result = table[setting].parse(copy, &(int64_t){0}, error);

    if (result < 0 || origin < settings->origin[setting]) {
        free(copy);
        return result;
    }
    free(settings->text[setting]);
    settings->text[setting] = copy;
    settings->origin[setting] = origin;
    return 0;
}

void settings_unset(struct settings *settings, enum setting setting)
{
    free(settings->text[setting]);
    settings->text[setting] = NULL;
    settings->origin[setting] = ORIGIN_DEFAULT;
}

const char *settings_text(const struct settings *settings, enum setting setting)
{
    return settings->text[setting] ? settings->text[setting] : table[setting].fallback;
}

int64_t settings_number(const struct settings *settings, enum setting setting)
{
    const char *text = settings_text(settings, setting);
    int64_t number = 0;

    if (text)
        table[setting].parse(text, &number, NULL);
    return number;
}

const struct policy *settings_policy(const struct settings *settings, enum setting setting)
{
    return &policy_table[settings_number(settings, setting)];
}

bool settings_restart(const struct settings *settings)
{
    return settings_policy(settings, SETTING_ON_FAILURE)->restarts ||
           settings_policy(settings, SETTING_ON_HANG)->restarts;
}

void settings_encode(const struct settings *settings, struct text *out)
{
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (!settings->text[setting])
            continue;
        text_add(out, "%s:%d:", table[setting].key, settings->origin[setting]);
        escape_add(out, settings->text[setting]);
        text_add(out, " ");
    }
}

/* A key that is not known comes from a later release, and is ignored. */
static int decode_word(struct settings *settings, char *word, struct error *error)
{
    enum setting setting = setting_find(strsep(&word, ":"));

    if (setting == SETTING_COUNT)
        return 0;
    if (!word || word[0] < '0' || word[0] > '0' + ORIGIN_FLAG || word[1] != ':')
        return error_set(error, "the setting %s is damaged", table[setting].key);
    escape_undo(word + 2);
    if (settings_set(settings, setting, word + 2, word[0] - '0', error) < 0)
        return error_prefix(error, "--%s", table[setting].flag);
    return 0;
}

int settings_decode(struct settings *settings, const char *encoded, struct error *error)
{
    struct settings decoded = {0};
    char *copy = strdup(encoded);
    int result = copy ? 0 : error_errno(error, "cannot read the settings");

    for (char *rest = copy; rest && result == 0;)
        result = decode_word(&decoded, strsep(&rest, " "), error);
    free(copy);
    settings_clear(result == 0 ? settings : &decoded);
    if (result == 0)
        *settings = decoded;
    return result;
}
