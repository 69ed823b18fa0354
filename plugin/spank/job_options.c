/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/job_options.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/helper.h"
#include "plugin/spank/options.h"
#include "plugin/spank/srun_argv.h"
#include "plugin/spank/step_env.h"

static const enum setting job_settings[] = {SETTING_RESOURCES, SETTING_IDLE, SETTING_TTL};

#define JOB_SETTING_COUNT (sizeof(job_settings) / sizeof(*job_settings))

/* salloc calls no hook once it has its job. So its helper starts early, and waits for the id. */
static struct {
    int helper_fd;
    int64_t started;
    char outer_job[16]; /* the job that this salloc runs in, or "" */
} salloc = {.helper_fd = -1};

/* salloc puts the job's id in its environment just before it forks the user's command. */
static void before_fork(void)
{
    const char *job = getenv("SLURM_JOB_ID");

    if (salloc.helper_fd < 0 || !job || strcmp(job, salloc.outer_job) == 0)
        return;
    helper_call_job(salloc.helper_fd, HELPER_START_FOR_JOB, (uint32_t)strtoul(job, NULL, 10), 0);
    salloc.helper_fd = -1;
}

/* salloc --no-shell never reveals its job's id, so the helper looks for its session and time. */
static void after_no_shell(int status, void *unused)
{
    if (status == 0)
        helper_call_job(helper_start_job(0, environ), HELPER_START_FOR_SALLOC, (uint32_t)getsid(0),
                        salloc.started);
}

static void watch_salloc(void)
{
    const char *outer_job = getenv("SLURM_JOB_ID");

    if (salloc.started)
        return;
    salloc.started = clock_wall();
    if (srun_argv_find("no-shell", 0)) {
        on_exit(after_no_shell, NULL);
        return;
    }
    snprintf(salloc.outer_job, sizeof(salloc.outer_job), "%s", outer_job ? outer_job : "");
    salloc.helper_fd = helper_start_job(getpid(), environ);
    pthread_atfork(before_fork, NULL, NULL);
}

static bool is_in_use(const struct settings *settings, enum setting setting)
{
    return setting == SETTING_RESOURCES ? settings_text(settings, setting) != NULL
                                        : settings_number(settings, setting) > 0;
}

/* Returns whether the job has any options of its own. */
static bool export_job_settings(const struct settings *settings)
{
    struct settings own = {0};
    bool any = false;

    for (size_t i = 0; i < JOB_SETTING_COUNT; i++) {
        enum setting setting = job_settings[i];

        if (is_in_use(settings, setting))
            any |= settings_set(&own, setting, settings_text(settings, setting), ORIGIN_JOB,
                                NULL) == 0;
    }
    if (any) {
        options_export(ENV_JOB_SETTINGS, &own);
        /* If inherited from another job's step, this would make the script look like a step. */
        unsetenv("SLURM_STEP_ID");
    } else {
        unsetenv(ENV_JOB_SETTINGS);
    }
    settings_clear(&own);
    return any;
}

static void import_job_settings(struct settings *settings)
{
    const char *encoded = getenv(ENV_JOB_SETTINGS);

    if (encoded)
        settings_decode(settings, encoded, NULL);
}

/* A job's options are fixed when it is made, so a step that asks for other values is refused. */
static void check_step(const struct settings *settings)
{
    struct settings job = {0};

    import_job_settings(&job);
    for (size_t i = 0; i < JOB_SETTING_COUNT; i++) {
        enum setting setting = job_settings[i];

        if (settings->origin[setting] == ORIGIN_FLAG && is_in_use(settings, setting) &&
            (!job.text[setting] || strcmp(job.text[setting], settings->text[setting]) != 0))
            options_refuse("--%s belongs to the job: give it to sbatch or salloc",
                           setting_info(setting)->flag);
    }
    settings_clear(&job);
}

void job_options_submit(const struct settings *settings)
{
    if (spank_context() == S_CTX_LOCAL) {
        if (!srun_argv_makes_job())
            check_step(settings);
    } else if (export_job_settings(settings) && strstr(program_invocation_short_name, "salloc")) {
        watch_salloc();
    }
}

void job_options_batch(spank_t spank)
{
    char **environment;

    if (step_env_has(spank, ENV_JOB_SETTINGS) &&
        spank_get_item(spank, S_JOB_ENV, &environment) == ESPANK_SUCCESS)
        helper_call_job(helper_start_job(getppid(), environment), HELPER_START_FOR_JOB,
                        step_item(spank, S_JOB_ID), 0);
}

/* The controller only polls Slurm for steps, and would miss a short one. */
void job_options_step(spank_t spank)
{
    struct settings settings = {0};

    import_job_settings(&settings);
    if (is_in_use(&settings, SETTING_IDLE))
        helper_call_job(helper_start_job(0, environ), HELPER_STEP_STARTED,
                        step_item(spank, S_JOB_ID), step_item(spank, S_JOB_STEPID));
    settings_clear(&settings);
}

void job_options_warn_unused(spank_t spank)
{
    int status = (int)step_item(spank, S_TASK_EXIT_STATUS);

    for (enum setting setting = 0; WIFEXITED(status) && setting < SETTING_COUNT; setting++) {
        const struct setting_info *info = setting_info(setting);
        char name[INHERITED_NAME_SIZE];

        options_name_inherited(info->flag, name);
        if (setting != SETTING_NAME && !info->of_job && step_env_has(spank, name)) {
            slurm_error(
                "mesh: --%s had no effect: it applies to srun, and the script ran none as a mesh",
                info->flag);
            return;
        }
    }
}
