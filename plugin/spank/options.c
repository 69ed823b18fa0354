/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/options.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "common/text/prefix.h"
#include "common/text/sanitize.h"
#include "plugin/proto/variables.h"

#define NO_MESH SETTING_COUNT

#define INHERITED_PREFIX "SLURM_SPANK__SLURM_SPANK_OPTION_mesh_"

static struct options options;
static enum origin choice_origin;
static struct text site_arguments;
static struct text site_errors; /* a line for each */

void options_refuse(const char *format, ...)
{
    struct error error;
    va_list args;

    va_start(args, format);
    vsnprintf(error.text, sizeof(error.text), format, args);
    va_end(args);
    slurm_error("%s", error.text);
    exit(1);
}

static const char *flag_of(int option)
{
    return option == NO_MESH ? "no-mesh" : setting_info(option)->flag;
}

/* If one source has both --mesh and --no-mesh, --no-mesh wins. */
static void choose_mesh(bool wanted, enum origin origin)
{
    if (origin > choice_origin || (origin == choice_origin && !wanted)) {
        options.choice = wanted ? MESH_WANTED : MESH_REFUSED;
        choice_origin = origin;
    }
}

static void set_option(int option, const char *value, enum origin origin)
{
    struct error error;

    if (option == NO_MESH || !setting_info(option)->of_job)
        choose_mesh(option != NO_MESH, origin);
    /* A bare --mesh asks for a mesh, and leaves its name to the other sources. */
    if (option == NO_MESH || (option == SETTING_NAME && *value == '\0'))
        return;
    if (settings_set(&options.settings, option, value, origin, &error) < 0)
        options_refuse("--%s=%s", flag_of(option), error.text);
}

/* Slurm passes on an option that had no value, to a job or to the next component, as "(null)". */
static const char *given_value(const char *value)
{
    return value && strcmp(value, "(null)") != 0 ? value : "";
}

void options_name_inherited(const char *flag, char name[INHERITED_NAME_SIZE])
{
    snprintf(name, INHERITED_NAME_SIZE, INHERITED_PREFIX "%s", flag);
    for (char *dash = name; (dash = strchr(dash, '-'));)
        *dash = '_';
}

/* The variable is removed, or Slurm would replay it to us as if it were this command's own flag. */
static void read_inherited(int option)
{
    char name[INHERITED_NAME_SIZE];

    options_name_inherited(flag_of(option), name);

    const char *value = getenv(name);

    if (value && spank_context() == S_CTX_LOCAL)
        set_option(option, given_value(value), ORIGIN_JOB);
    unsetenv(name);
}

void options_init(int argc, char **argv)
{
    struct error error;

    site_init(&options.site);
    for (int i = 0; i < argc; i++) {
        text_add(&site_arguments, "%s ", argv[i]);
        if (site_set(&options.site, argv[i], &error) < 0)
            text_add(&site_errors, "%s\n", error.text);
    }
    for (int option = 0; option <= NO_MESH; option++)
        read_inherited(option);
}

static int on_flag(int option, const char *value, int remote)
{
    if (!remote)
        set_option(option, given_value(value), ORIGIN_FLAG);
    return 0;
}

void options_register(spank_t spank)
{
    static char usages[SETTING_COUNT][160];

    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        const struct setting_info *info = setting_info(setting);

        snprintf(usages[setting], sizeof(usages[setting]),
                 info->fallback ? "%s (default: %s)" : "%s", info->help, info->fallback);
        spank_option_register(spank, &(struct spank_option){(char *)info->flag,
                                                            (char *)info->argument, usages[setting],
                                                            setting == SETTING_NAME ? 2 : 1,
                                                            (int)setting, on_flag});
    }
    spank_option_register(spank,
                          &(struct spank_option){"no-mesh", NULL, "Do not track this step's ranks",
                                                 0, NO_MESH, on_flag});
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

static bool means_no(const char *value)
{
    return strcmp(value, "0") == 0 || strcasecmp(value, "off") == 0 ||
           strcasecmp(value, "no") == 0 || strcasecmp(value, "false") == 0;
}

static bool means_yes(const char *value)
{
    return strcmp(value, "1") == 0 || strcasecmp(value, "on") == 0 ||
           strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0;
}

static void read_variable(enum setting setting, const char *name)
{
    const char *value = variable(name);
    struct error error;

    if (value && settings_set(&options.settings, setting, value, ORIGIN_VARIABLE, &error) < 0)
        options_refuse("%s=%s", name, error.text);
}

static void read_switches(void)
{
    const char *mesh = variable("SMESH_MESH");
    const char *no_mesh = variable("SMESH_NO_MESH");

    if (mesh) {
        bool off = means_no(mesh);

        choose_mesh(!off, ORIGIN_VARIABLE);
        if (!off && !means_yes(mesh))
            read_variable(SETTING_NAME, "SMESH_MESH");
    }
    if (no_mesh && !means_no(no_mesh))
        choose_mesh(false, ORIGIN_VARIABLE);
}

/* A flag of sbatch or salloc overrides a variable in its environment, so the job must not inherit
 * that. */
static void hide_outranked_variables(void)
{
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (options.settings.origin[setting] == ORIGIN_FLAG)
            unsetenv(setting_info(setting)->variable);
    }
    if (choice_origin == ORIGIN_FLAG) {
        unsetenv("SMESH_MESH");
        unsetenv("SMESH_NO_MESH");
    }
}

/* An error in plugstack.conf is only a warning, and is shown only for a mesh. */
static void report_site_errors(void)
{
    for (const char *line = text_string(&site_errors), *end; (end = strchr(line, '\n'));
         line = end + 1)
        slurm_error("mesh: plugstack.conf: %.*s; it is ignored", (int)(end - line), line);
}

static void warn_if_given(enum setting setting, const char *reason)
{
    enum origin origin = options.settings.origin[setting];

    if (origin == ORIGIN_FLAG || origin == ORIGIN_JOB)
        slurm_spank_log("mesh: --%s has no effect %s", flag_of((int)setting), reason);
}

static bool is_known_variable(const char *name)
{
    bool known = strcmp(name, "SMESH_MESH") == 0 || strcmp(name, "SMESH_NO_MESH") == 0 ||
                 strcmp(name, "SMESH_STATE_DIR") == 0 || strcmp(name, "SMESH_LIBRARY") == 0;

    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        known = known || strcmp(name, setting_info(setting)->variable) == 0;
    return known;
}

static void report_unknown_variables(void)
{
    for (char **entry = environ; *entry; entry++) {
        char name[64];

        if (!starts_with(*entry, "SMESH_"))
            continue;
        sanitize_bytes(name, sizeof(name), *entry, strcspn(*entry, "="));
        if (!is_known_variable(name))
            slurm_spank_log("mesh: %s has no effect: there is no such option; see `man slurm-mesh`",
                            name);
    }
}

void options_warn_ineffective(void)
{
    const struct settings *settings = &options.settings;

    report_unknown_variables();
    if (!settings_restart(settings) && !settings_policy(settings, SETTING_ON_FAILURE)->respawns)
        warn_if_given(SETTING_RESTARTS, "without --mesh-on-failure=restart or respawn");
    if (!settings_text(settings, SETTING_BUNDLES) && !settings_text(settings, SETTING_LEASE))
        warn_if_given(SETTING_STRATEGY, "without --mesh-bundles");
    if (!settings_number(settings, SETTING_HANG) && !settings_number(settings, SETTING_READY) &&
        !settings_number(settings, SETTING_WATCHDOG))
        warn_if_given(SETTING_ON_HANG, "while --mesh-hang is off");
}

struct options *options_resolve(void)
{
    read_switches();
    if (spank_context() == S_CTX_ALLOCATOR)
        hide_outranked_variables();
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        const char *site_value = options.site.defaults.text[setting];

        if (options.choice != MESH_WANTED && !setting_info(setting)->of_job)
            continue;
        read_variable(setting, setting_info(setting)->variable);
        if (site_value)
            settings_set(&options.settings, setting, site_value, ORIGIN_SITE, NULL);
    }
    if (options.choice == MESH_WANTED)
        report_site_errors();
    return &options;
}

const struct site *options_site(void)
{
    return &options.site;
}

void options_export(const char *name, const struct settings *settings)
{
    struct text encoded = {0};

    settings_encode(settings, &encoded);
    setenv(name, text_string(&encoded), 1);
    text_clear(&encoded);
}

void options_export_site(void)
{
    setenv(ENV_SITE, text_string(&site_arguments), 1);
}
