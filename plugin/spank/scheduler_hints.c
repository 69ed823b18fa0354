/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/scheduler_hints.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/os/spawn.h"
#include "common/record/state_directory.h"
#include "common/scheduler/hints.h"
#include "common/text/hostnames.h"
#include "common/text/units.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/helper.h"
#include "plugin/spank/srun_argv.h"

void scheduler_hints_init(void)
{
    if (spank_context() == S_CTX_LOCAL && getenv("SLURM_SPANK_" HINT_BUNDLES))
        unsetenv("SLURM_GPUS");
}

static bool has_warned(void)
{
    const char *text = getenv(ENV_WARNED);
    long pid = text ? strtol(text, NULL, 10) : -1;

    return pid == getpid() || pid == getppid();
}

/* Returns whether it has warned. */
static bool warn_if_unsupported(enum setting setting, const char *question)
{
    struct helper_packet reason;

    helper_query(question, &reason);
    if (*reason.text)
        slurm_spank_log("mesh: --%s has no effect here: %s", setting_info(setting)->flag,
                        reason.text);
    return *reason.text;
}

/* A site's default causes a warning only for a mesh. */
static void warn_of_unsupported(const struct settings *settings, bool is_mesh)
{
    enum origin min_origin = is_mesh ? ORIGIN_SITE : ORIGIN_JOB;
    bool warned = false;
    char pid[16];

    if (has_warned())
        return;
    if (settings->origin[SETTING_TTL] >= min_origin && settings_number(settings, SETTING_TTL))
        warned |= warn_if_unsupported(SETTING_TTL, "reclaim");
    if (settings->origin[SETTING_AVOID] >= min_origin && *settings->text[SETTING_AVOID])
        warned |= warn_if_unsupported(SETTING_AVOID, "avoid");
    snprintf(pid, sizeof(pid), "%d", (int)getpid());
    if (warned)
        setenv(ENV_WARNED, pid, 1);
}

/* Checks every cluster's directory, since only libslurm knows this cluster's name. Most jobs have
 * no suspects, and need not start the helper. */
static bool may_have_suspects(const void *arg)
{
    const struct site *site = arg;
    struct path root;
    struct text pattern = {0};
    glob_t files;

    if (state_directory(&root, site->state_dir, "", false, NULL) < 0)
        return false;
    for (const char *c = root.text; *c; c++)
        text_add(&pattern, *c == '/' ? "%c" : "\\%c", *c);
    text_add(&pattern, "*/suspects");

    bool found = glob(text_string(&pattern), GLOB_NOSORT, NULL, &files) == 0;

    if (found)
        globfree(&files);
    text_clear(&pattern);
    return found;
}

/* Returns a host list in `answer`, or "". The state directory may hang, so only child processes
 * with a timeout touch it. */
static const char *find_suspects(const struct site *site, struct helper_packet *answer)
{
    int any = spawn_test(may_have_suspects, site, HELPER_QUERY_SECONDS * SECOND);

    if (any < 0 || (any && !helper_query("suspects", answer)))
        slurm_spank_log("mesh: the state folder does not answer, so suspect nodes are not avoided");
    return any > 0 && hostnames_check(answer->text, NULL) == 0 ? answer->text : "";
}

/* An srun inherits the hints of the job that it runs in, so an empty hint must be unset. */
static void set_hint(spank_t spank, const char *name, const char *value)
{
    if (value && *value)
        spank_job_control_setenv(spank, name, value, 1);
    else
        spank_job_control_unsetenv(spank, name);
}

void scheduler_hints_submit(spank_t spank, const struct settings *settings, const struct site *site,
                            bool is_mesh)
{
    const char *avoid = settings_text(settings, SETTING_AVOID);
    const char *bundles = getenv(ENV_BUNDLES_HINT);
    struct helper_packet suspects;

    if (spank_context() == S_CTX_LOCAL && !srun_argv_makes_job())
        return;
    if (!avoid && is_mesh)
        avoid = find_suspects(site, &suspects);
    warn_of_unsupported(settings, is_mesh);
    set_hint(spank, HINT_AVOID, avoid);
    set_hint(spank, HINT_TTL,
             settings_number(settings, SETTING_TTL) ? settings->text[SETTING_TTL] : "");
    set_hint(spank, HINT_RESOURCES, bundles ? settings_text(settings, SETTING_RESOURCES) : NULL);
    set_hint(spank, HINT_BUNDLES, bundles);
    unsetenv(ENV_BUNDLES_HINT);
}
