/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/hints.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/os/spawn.h"
#include "common/record/state.h"
#include "common/scheduler/hint.h"
#include "common/text/hostnames.h"
#include "common/text/units.h"
#include "paths.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/arguments.h"

#define ADVISER MESH_LIBEXECDIR "/smesh-adviser"
#define ADVISER_TIMEOUT (2 * SECOND)

void hints_early(void)
{
    if (spank_context() == S_CTX_LOCAL && getenv("SLURM_SPANK_" HINT_BUNDLES))
        unsetenv("SLURM_GPUS");
}

/* The adviser may call libslurm, as this plugin may not. Returns false if it did not end in time.
 */
static bool ask_adviser(const char *question, struct text *answer)
{
    char *argv[] = {ADVISER, (char *)question, NULL};

    return spawn_capture(argv, false, ADVISER_TIMEOUT, HINT_MAX - 1, answer) >= 0 ||
           errno != ETIMEDOUT;
}

static bool has_warned(void)
{
    const char *text = getenv(ENV_WARNED);
    long pid = text ? strtol(text, NULL, 10) : -1;

    return pid == getpid() || pid == getppid();
}

static void warn_if_unheard(enum setting setting, const char *question, bool *warned)
{
    struct text lack = {0};

    if (ask_adviser(question, &lack) && lack.length) {
        slurm_spank_log("mesh: --%s has no effect here: %s", setting_info(setting)->flag,
                        text_string(&lack));
        *warned = true;
    }
    text_clear(&lack);
}

/* Of the site's defaults, only those who use a mesh are told. */
static void warn(const struct settings *settings, bool is_mesh)
{
    enum origin least = is_mesh ? ORIGIN_SITE : ORIGIN_JOB;
    bool warned = false;
    char pid[16];

    if (has_warned())
        return;
    if (settings->origin[SETTING_TTL] >= least && settings_number(settings, SETTING_TTL))
        warn_if_unheard(SETTING_TTL, "reclaim", &warned);
    if (settings->origin[SETTING_AVOID] >= least && *settings->text[SETTING_AVOID])
        warn_if_unheard(SETTING_AVOID, "avoid", &warned);
    snprintf(pid, sizeof(pid), "%d", (int)getpid());
    if (warned)
        setenv(ENV_WARNED, pid, 1);
}

/* On any cluster, since only libslurm knows this one's name. It spares most jobs the adviser. */
static bool may_have_suspects(const void *arg)
{
    const struct site *site = arg;
    struct path root;
    struct text pattern = {0};
    glob_t files;

    if (state_folder(&root, site->state_dir, "", false, NULL) < 0)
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

/* The state folder may hang, and is touched only by children that have a deadline. */
static void find_suspects(const struct site *site, struct text *suspects)
{
    int any = spawn_test(may_have_suspects, site, ADVISER_TIMEOUT);

    if (any < 0 || (any && !ask_adviser("suspects", suspects)))
        slurm_spank_log("mesh: the state folder does not answer, so suspect nodes are not avoided");
    if (hostnames_check(text_string(suspects), NULL) < 0)
        text_clear(suspects);
}

/* An srun takes up the hints of the job in whose environment it runs, so none is left as it was. */
static void pass(spank_t spank, const char *name, const char *value)
{
    if (value && *value)
        spank_job_control_setenv(spank, name, value, 1);
    else
        spank_job_control_unsetenv(spank, name);
}

void hints_submit(spank_t spank, const struct settings *settings, const struct site *site,
                  bool is_mesh)
{
    const char *avoid = settings_text(settings, SETTING_AVOID);
    const char *bundles = getenv(ENV_BUNDLES_HINT);
    struct text suspects = {0};

    if (spank_context() == S_CTX_LOCAL && !arguments_make_job())
        return;
    if (!avoid && is_mesh)
        find_suspects(site, &suspects);
    warn(settings, is_mesh);
    pass(spank, HINT_AVOID, avoid ? avoid : text_string(&suspects));
    text_clear(&suspects);
    pass(spank, HINT_TTL,
         settings_number(settings, SETTING_TTL) ? settings->text[SETTING_TTL] : "");
    pass(spank, HINT_RESOURCES, bundles ? settings_text(settings, SETTING_RESOURCES) : NULL);
    pass(spank, HINT_BUNDLES, bundles);
    unsetenv(ENV_BUNDLES_HINT);
}
