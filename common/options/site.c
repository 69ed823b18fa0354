/* SPDX-License-Identifier: MIT */
#include "common/options/site.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/options/values.h"
#include "common/text/sanitize.h"
#include "common/text/units.h"

#define SHOWN 80

void site_init(struct site *site)
{
    /* The ports lie above Linux's ephemeral range. */
    *site =
        (struct site){.ports = {61000, 61999}, .comment_interval = 30 * SECOND, .keep = 30 * DAY};
}

void site_clear(struct site *site)
{
    settings_clear(&site->defaults);
}

static int set_ports(struct site *site, const char *value, struct error *error)
{
    char first[16];
    const char *dash = strchr(value, '-');
    int64_t low;
    int64_t high;

    snprintf(first, sizeof(first), "%.*s", (int)strcspn(value, "-"), value);
    if (!dash || count_parse(first, 1024, UINT16_MAX, &low, NULL) < 0 ||
        count_parse(dash + 1, low, UINT16_MAX, &high, NULL) < 0)
        return error_set(error, "%s is not a range within 1024-65535: write it like 61000-61999",
                         SANITIZED(value, SHOWN));
    site->ports = (struct port_range){(uint16_t)low, (uint16_t)high};
    return 0;
}

static int set_time(int64_t *field, const char *value, struct error *error)
{
    int64_t duration;

    if (value_time_or_off(value, &duration, error) < 0)
        return -1;
    *field = duration;
    return 0;
}

static int set_value(struct site *site, const char *key, const char *value, struct error *error)
{
    enum setting setting = setting_find(key);

    if (strcasecmp(key, "ports") == 0)
        return set_ports(site, value, error);
    if (strcasecmp(key, "comment") == 0)
        return set_time(&site->comment_interval, value, error);
    if (strcasecmp(key, "keep") == 0 && count_parse(value, 1, INT_MAX, &(int64_t){0}, NULL) == 0)
        return error_set(error, "%s has no unit: write %sd for days", value, value);
    if (strcasecmp(key, "keep") == 0)
        return set_time(&site->keep, value, error);
    if (strcasecmp(key, "state_dir") == 0) {
        if (*value != '/' || strlen(value) >= sizeof(site->state_dir) / 2)
            return error_set(error, "%s is not an absolute path of under %d bytes",
                             SANITIZED(value, SHOWN), PATH_MAX / 2);
        snprintf(site->state_dir, sizeof(site->state_dir), "%s", value);
        return 0;
    }
    if (strcasecmp(key, "default") == 0) {
        if (strcasecmp(value, "on") != 0 && strcasecmp(value, "off") != 0)
            return error_set(error, "%s is not known: write on or off", SANITIZED(value, SHOWN));
        site->default_on = strcasecmp(value, "on") == 0;
        return 0;
    }
    if (setting == SETTING_COUNT)
        return error_set(
            error,
            "%s is not a setting of slurm-mesh: write it like hang=20m, and see `man spank_mesh`",
            SANITIZED(value, SHOWN));
    if (setting == SETTING_NAME && strcasecmp(key, "name") != 0)
        return error_set(error, "%s is not a setting: default=on makes every step a mesh",
                         SANITIZED(value, SHOWN));
    if (setting_info(setting)->no_site_default)
        return error_set(error, "%s cannot be a site's default, since it fits only some jobs",
                         SANITIZED(value, SHOWN));
    return settings_set(&site->defaults, setting, value, ORIGIN_SITE, error);
}

static int set_word(struct site *site, const char *word, struct error *error)
{
    const char *equals = strchr(word, '=');
    struct error cause;
    char key[32];

    if (!equals)
        return error_set(error, "%s has no value: write KEY=VALUE", SANITIZED(word, SHOWN));
    sanitize_bytes(key, sizeof(key), word, (size_t)(equals - word));
    if (set_value(site, key, equals + 1, &cause) < 0)
        return error_set(error, "%s=%s", key, cause.text);
    return 0;
}

/* In a file saved on Windows, Slurm leaves the CR on a line's last word. */
int site_set(struct site *site, const char *word, struct error *error)
{
    char *copy = strndup(word, strcspn(word, "\r"));

    if (!copy)
        return error_errno(error, "%s", SANITIZED(word, SHOWN));

    int result = *copy ? set_word(site, copy, error) : 0;

    free(copy);
    return result;
}

void site_set_line(struct site *site, const char *line)
{
    char *copy = strdup(line);

    for (char *rest = copy; rest;)
        site_set(site, strsep(&rest, " \t\r\n"), NULL);
    free(copy);
}
