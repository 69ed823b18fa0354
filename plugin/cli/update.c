/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh update: changes the settings of a live mesh. */
#include "common/options/settings.h"
#include "common/text/sanitize.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/job_reader.h"

static struct flag flags[SETTING_COUNT + 3] = {{"name", "NAME", "the mesh, if the job has several"},
                                               FLAG_JSON};

/* Adds a flag for each setting that can change while a mesh runs. */
__attribute__((constructor)) static void list_flags(void)
{
    struct flag *flag = flags + 2;

    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        const struct setting_info *info = setting_info(setting);

        if (info->live)
            *flag++ = (struct flag){info->key, info->argument, info->help};
    }
}

static int encode_flags(const struct command_args *args, struct text *encoded)
{
    struct settings settings = {0};
    struct error error;
    int status = EXIT_YES;

    for (const struct flag *flag = flags + 2; flag->name && status == EXIT_YES; flag++) {
        const char *value = args_flag(args, flag->name);

        if (value &&
            settings_set(&settings, setting_find(flag->name), value, ORIGIN_FLAG, &error) < 0)
            status = command_fail(EXIT_USAGE, "--%s=%s", flag->name, error.text);
    }
    settings_encode(&settings, encoded);
    settings_clear(&settings);
    if (status == EXIT_YES && encoded->length == 0)
        status = command_fail(
            EXIT_USAGE,
            "update what? Write a setting such as --hang=1h: see `smesh update --help`");
    return status;
}

static int send_update(const struct command_args *args, const char *job, const char *settings)
{
    json_t *request =
        MESSAGE_PACK(update, .name = SANITIZED(args_flag(args, "name"), 128), .settings = settings);
    struct msg_updated updated;
    json_t *reply = call_controller(job, request, &msg_updated, &updated);
    const char *key;
    json_t *value;

    if (!reply)
        return EXIT_NO;
    if (args_flag(args, "json")) {
        command_print_json(json_pack("{si ss sO}", "version", 1, "name", updated.name, "changed",
                                     updated.changed));
    } else {
        printf("mesh %s:%s", updated.name, json_object_size(updated.changed) ? "" : " no change");
        json_object_foreach(updated.changed, key, value)
            printf(" %s=%s", key, json_string_value(value));
        putchar('\n');
    }
    json_decref(reply);
    return EXIT_YES;
}

static int run(const struct command_args *args)
{
    struct text encoded = {0};
    const char *job =
        encode_flags(args, &encoded) == EXIT_YES ? job_of_operand(args->operands[0]) : NULL;
    int status = job ? send_update(args, job, text_string(&encoded)) : EXIT_USAGE;

    text_clear(&encoded);
    return status;
}

const struct command update_command = {
    .name = "update",
    .operands = "[JOB]",
    .summary = "Change a live mesh's policy",
    .most_operands = 1,
    .flags = flags,
    .run = run,
};
