/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/srun.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/options/shape.h"
#include "common/status/rankset.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/binding.h"
#include "plugin/spank/helper.h"
#include "plugin/spank/hetjob.h"
#include "plugin/spank/job_options.h"
#include "plugin/spank/launcher.h"
#include "plugin/spank/options.h"
#include "plugin/spank/rank_env.h"
#include "plugin/spank/scheduler_hints.h"
#include "plugin/spank/srun_argv.h"
#include "plugin/spank/step_env.h"

static struct {
    struct settings *settings; /* NULL unless the step is a mesh */
    bool passive;
    bool own_job;
} step;

void srun_init(int argc, char **argv)
{
    rank_env_drop_inherited();
    if (spank_context() == S_CTX_LOCAL) {
        hetjob_init();
        binding_init();
    }
    options_init(argc, argv);
    scheduler_hints_init();
    launcher_init();
}

static void export_settings(const struct settings *settings)
{
    options_export(ENV_SETTINGS, settings);
    options_export_site();
}

/* An inherited shape must not break a script, so it is dropped if it does not fit. */
static void check_shape(struct settings *settings, uint32_t ranks)
{
    const char *text = settings_text(settings, SETTING_SHAPE);
    struct shape shape;
    struct error error;

    if (!text || shape_fit(&shape, text, ranks, &error) == 0)
        return;
    if (settings->origin[SETTING_SHAPE] == ORIGIN_FLAG)
        options_refuse("--mesh-shape=%s", error.text);
    settings_unset(settings, SETTING_SHAPE);
}

static int64_t count_argument(const char *name, char letter)
{
    const char *text = srun_argv_find(name, letter);
    int64_t count = 0;

    if (text)
        count_parse(text, 1, RANK_LIMIT, &count, NULL);
    return count;
}

/* The number of ranks if the command line determines it, or 0. */
static uint32_t requested_ranks(void)
{
    int64_t ranks = count_argument("ntasks", 'n');

    if (!ranks && !getenv("SLURM_NTASKS"))
        ranks = count_argument("nodes", 'N') * count_argument("ntasks-per-node", 0);
    return ranks <= RANK_LIMIT && !srun_argv_is_heterogeneous() && !srun_argv_find("het-group", 0)
               ? (uint32_t)ranks
               : 0;
}

static void decide_step(struct options *options)
{
    /* The shell that salloc opens on a node is like a batch script, and is never a rank. */
    bool shell = srun_argv_find("interactive", 0);
    uint32_t ranks = requested_ranks();

    step.own_job = srun_argv_makes_job();
    step.passive = options->choice == MESH_IF_DEFAULT && options->site.default_on && !shell &&
                   !srun_argv_find("pty", 0);
    step.settings =
        (options->choice == MESH_WANTED && !shell) || step.passive ? &options->settings : NULL;
    unsetenv(ENV_SETTINGS);
    unsetenv(ENV_PASSIVE);
    if (!step.settings)
        return;
    if (!step.passive)
        options_warn_ineffective();
    if (ranks)
        check_shape(step.settings, ranks);
    if (step.passive)
        setenv(ENV_PASSIVE, "1", 1);
    export_settings(step.settings);
}

/* An srun that the launcher runs takes its settings from the launcher alone. */
static void decide_launched(spank_t spank)
{
    static struct settings settings;
    const char *encoded = getenv(ENV_SETTINGS);
    struct error error;

    if (encoded && settings_decode(&settings, encoded, &error) < 0)
        options_refuse("%s", error.text);
    step.settings = encoded ? &settings : NULL;
    scheduler_hints_submit(spank, &settings, options_site(), encoded);
    launcher_exec_if_needed(&settings, encoded);
}

/* sbatch calls the hook for each component of a heterogeneous job, and gives the script only the
 * options of the first. */
static void check_component(const struct options *options)
{
    static char *first;
    struct text now = {0};

    text_add(&now, "%d", options->choice);
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (!setting_info(setting)->of_job && options->settings.text[setting])
            text_add(&now, " %d=%s", setting, options->settings.text[setting]);
    }
    if (first && strcmp(first, text_string(&now)) != 0)
        options_refuse("the --mesh options of a heterogeneous batch job count only on its first "
                       "component: move them there, or to the srun");
    free(first);
    first = text_take(&now);
}

void srun_init_post_opt(spank_t spank)
{
    if (getenv(ENV_LAUNCH) && spank_context() == S_CTX_LOCAL) {
        decide_launched(spank);
        return;
    }

    struct options *options = options_resolve();
    bool is_mesh = options->choice == MESH_WANTED;

    if (spank_context() == S_CTX_LOCAL) {
        decide_step(options);
        if (hetjob_collect(step.settings))
            return;
        is_mesh = step.settings && !step.passive;
    }
    if (strstr(program_invocation_short_name, "sbatch"))
        check_component(options);
    if (is_mesh)
        options_export_site();
    job_options_submit(&options->settings);
    launcher_exec_if_needed(&options->settings, is_mesh);
    /* Done last, since a command that the launcher runs looks up the hints itself. */
    scheduler_hints_submit(spank, &options->settings, &options->site, is_mesh);
}

void srun_local_user_init(spank_t spank)
{
    launcher_step_granted();
    job_options_step(spank);
    if (!step.settings)
        return;
    if (!getenv(ENV_HET_ROLES))
        check_shape(step.settings, step_item(spank, S_JOB_TOTAL_TASK_COUNT));
    export_settings(step.settings);
    helper_open_mesh(spank, step.passive, step.own_job);
}
