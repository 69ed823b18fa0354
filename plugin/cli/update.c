/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "common/options/settings.h"
#include "common/text/sanitize.h"
#include "common/wire/field.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/target.h"

static struct flag flags[SETTING_COUNT + 3] = {{"name", "NAME", "the mesh, if the job has several"},
                                               FLAG_JSON};

/* The other flags follow from the table of settings. */
__attribute__((constructor)) static void list_flags(void)
{
    struct flag *flag = flags + 2;

    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        const struct setting_info *info = setting_info(setting);

        if (info->live)
            *flag++ = (struct flag){info->key, info->argument, info->help};
    }
}

static int encode_flags(const struct call *call, struct text *encoded)
{
    struct settings settings = {0};
    struct error error;
    int status = EXIT_YES;

    for (const struct flag *flag = flags + 2; flag->name && status == EXIT_YES; flag++) {
        const char *value = call_flag(call, flag->name);

        if (value &&
            settings_set(&settings, setting_find(flag->name), value, ORIGIN_FLAG, &error) < 0)
            status = call_fail(EXIT_USAGE, "--%s=%s", flag->name, error.text);
    }
    settings_encode(&settings, encoded);
    settings_clear(&settings);
    if (status == EXIT_YES && encoded->length == 0)
        status =
            call_fail(EXIT_USAGE,
                      "update what? Write a setting such as --hang=1h: see `smesh update --help`");
    return status;
}

static void print_changes(const json_t *reply)
{
    json_t *changed = json_object_get(reply, "changed");
    const char *key;
    json_t *value;

    printf("mesh %s:%s", field_text(reply, "name"), json_object_size(changed) ? "" : " no change");
    json_object_foreach(changed, key, value)
        printf(" %s=%s", key, json_string_value(value));
    putchar('\n');
}

static int run(const struct call *call)
{
    struct text encoded = {0};
    int status = encode_flags(call, &encoded);
    const char *job = status == EXIT_YES ? target_job(call->operands[0]) : NULL;
    json_t *reply = NULL;

    if (job)
        reply = target_ask(job,
                           json_pack("{ss ss ss}", "type", "update", "name",
                                     SANITIZED(call_flag(call, "name"), 128), "settings",
                                     text_string(&encoded)),
                           &status);
    if (reply && call_flag(call, "json"))
        call_print_json(json_pack("{si sO sO}", "version", 1, "name",
                                  json_object_get(reply, "name"), "changed",
                                  json_object_get(reply, "changed")));
    else if (reply)
        print_changes(reply);
    json_decref(reply);
    text_clear(&encoded);
    return job ? status : EXIT_USAGE;
}

const struct command update_command = {
    .name = "update",
    .operands = "[JOB]",
    .summary = "Change a live mesh's policy",
    .most_operands = 1,
    .flags = flags,
    .run = run,
};
