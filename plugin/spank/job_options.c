/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/job_options.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/arguments.h"
#include "plugin/spank/helper.h"
#include "plugin/spank/options.h"
#include "plugin/spank/step_env.h"

static const enum setting job_settings[] = {SETTING_RESOURCES, SETTING_IDLE, SETTING_TTL};

#define JOB_SETTING_COUNT (sizeof(job_settings) / sizeof(*job_settings))

/* salloc calls no hook once it has its job. So its helper is started early, and waits for the job's
 * id. */
static struct {
    int helper_fd;
    int64_t started;
    char outer_job[16]; /* the job that this salloc runs in, or "" */
} salloc = {.helper_fd = -1};

static void start_controller(int helper_fd, enum helper_packet_type type, const char *request)
{
    struct helper_packet reply;
    const char *error = helper_fd < 0 ? NULL : helper_call_job(helper_fd, type, request, &reply);

    if (error)
        slurm_error("mesh: the job's own --mesh options may have no effect: %s", error);
}

/* salloc puts the job's id in its environment just before it forks the user's command. */
static void before_fork(void)
{
    const char *job = getenv("SLURM_JOB_ID");

    if (salloc.helper_fd < 0 || !job || strcmp(job, salloc.outer_job) == 0)
        return;
    start_controller(salloc.helper_fd, HELPER_START_FOR_JOB, job);
    salloc.helper_fd = -1;
}

/* salloc --no-shell never reveals its job's id, so the helper finds it by session and start time.
 */
static void after_no_shell(int status, void *unused)
{
    char request[64];

    snprintf(request, sizeof(request), "%d %" PRId64, getsid(0), salloc.started);
    if (status == 0)
        start_controller(helper_start_job(0, environ), HELPER_START_FOR_SALLOC, request);
}

static void watch_salloc(void)
{
    const char *outer_job = getenv("SLURM_JOB_ID");

    if (salloc.started)
        return;
    salloc.started = clock_wall();
    if (arguments_find("no-shell", 0)) {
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
    struct text encoded = {0};
    bool any = false;

    for (size_t i = 0; i < JOB_SETTING_COUNT; i++) {
        enum setting setting = job_settings[i];

        if (is_in_use(settings, setting))
            any |= settings_set(&own, setting, settings_text(settings, setting), ORIGIN_JOB,
                                NULL) == 0;
    }
    settings_encode(&own, &encoded);
    if (any) {
        setenv(ENV_JOB_SETTINGS, text_string(&encoded), 1);
        /* If inherited from another job's step, this would make the script look like a step. */
        unsetenv("SLURM_STEP_ID");
    } else {
        unsetenv(ENV_JOB_SETTINGS);
    }
    text_clear(&encoded);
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
static int check_step(const struct settings *settings)
{
    struct settings job = {0};
    int result = 0;

    import_job_settings(&job);
    for (size_t i = 0; result == 0 && i < JOB_SETTING_COUNT; i++) {
        enum setting setting = job_settings[i];

        if (settings->origin[setting] == ORIGIN_FLAG && is_in_use(settings, setting) &&
            (!job.text[setting] || strcmp(job.text[setting], settings->text[setting]) != 0)) {
            slurm_error("--%s belongs to the job: give it to sbatch or salloc",
                        setting_info(setting)->flag);
            result = -1;
        }
    }
    settings_clear(&job);
    return result;
}

int job_options_submit(const struct settings *settings)
{
    if (spank_context() == S_CTX_LOCAL)
        return arguments_make_job() ? 0 : check_step(settings);
    if (export_job_settings(settings) && strstr(program_invocation_short_name, "salloc"))
        watch_salloc();
    return 0;
}

void job_options_batch(spank_t spank)
{
    char **environment;
    uint32_t job;
    char id[16];

    if (!step_env_has(spank, ENV_JOB_SETTINGS) ||
        spank_get_item(spank, S_JOB_ID, &job) != ESPANK_SUCCESS ||
        spank_get_item(spank, S_JOB_ENV, &environment) != ESPANK_SUCCESS)
        return;
    snprintf(id, sizeof(id), "%" PRIu32, job);
    start_controller(helper_start_job(getppid(), environment), HELPER_START_FOR_JOB, id);
}

/* The controller only polls Slurm for steps, and would miss a short one. */
void job_options_step(spank_t spank)
{
    struct settings settings = {0};
    uint32_t job = 0;
    uint32_t step = 0;
    struct helper_packet reply;
    char request[32];

    import_job_settings(&settings);

    int helper_fd = is_in_use(&settings, SETTING_IDLE) ? helper_start_job(0, environ) : -1;

    settings_clear(&settings);
    if (helper_fd < 0)
        return;
    spank_get_item(spank, S_JOB_ID, &job);
    spank_get_item(spank, S_JOB_STEPID, &step);
    snprintf(request, sizeof(request), "%" PRIu32 " %" PRIu32, job, step);
    helper_call_job(helper_fd, HELPER_STEP_STARTED, request, &reply);
}

void job_options_warn_unused(spank_t spank)
{
    int status = 0;

    spank_get_item(spank, S_TASK_EXIT_STATUS, &status);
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
