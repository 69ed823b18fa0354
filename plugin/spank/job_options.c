/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/job_options.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/os/spawn.h"
#include "paths.h"
#include "plugin/proto/variables.h"
#include "plugin/proto/warden.h"
#include "plugin/spank/arguments.h"
#include "plugin/spank/environment.h"
#include "plugin/spank/options.h"

#define WARDEN_TIMEOUT_MS 8000

static const enum setting job_settings[] = {SETTING_RESOURCES, SETTING_IDLE, SETTING_TTL};

#define JOB_SETTING_COUNT (sizeof(job_settings) / sizeof(*job_settings))

/* salloc calls no hook once it has its job. So its warden is started early, and waits. */
static struct {
    int warden;
    int64_t began;
    char outer_job[16]; /* that this salloc runs in, or "" */
} salloc = {.warden = -1};

/* Returns our end of its socket, or -1. `anchor` is negative if it is only to report a step. */
static int start_warden(pid_t owner_pid, char **environment)
{
    static char program[] = MESH_LIBEXECDIR "/smesh-warden";
    char number[16];
    int pair[2];

    snprintf(number, sizeof(number), "%d", owner_pid);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    if (spawn_program(
            &(struct spawn){.path = program,
                            .argv = (char *[]){program, owner_pid < 0 ? NULL : number, NULL},
                            .envp = environment,
                            .fds = (int[]){-1, -1, -1, pair[1]},
                            .fd_count = WARDEN_FD + 1,
                            .orphan = true}) < 0) {
        slurm_error("mesh: the job's own --mesh options have no effect: cannot run %s: %m",
                    program);
        close(pair[0]);
        pair[0] = -1;
    }
    close(pair[1]);
    return pair[0];
}

/* Gives the warden its task and waits until that is done. Closes `warden`. */
static int instruct(int warden, const char *task, struct error *error)
{
    ssize_t count = 0;

    if (send(warden, task, strlen(task), MSG_NOSIGNAL) > 0 &&
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){warden, POLLIN, 0}, 1, WARDEN_TIMEOUT_MS)) > 0)
        count = recv(warden, error->text, sizeof(error->text) - 1, 0);
    close(warden);
    if (count <= 0)
        return error_set(error, "its controller did not answer");
    error->text[count] = '\0';
    return strcmp(error->text, WARDEN_DONE) == 0 ? 0 : -1;
}

static void start_controller(int warden, const char *job)
{
    struct error error;

    if (warden >= 0 && instruct(warden, job, &error) < 0)
        slurm_error("mesh: the job's own --mesh options may have no effect: %s", error.text);
}

/* salloc puts the job's id in its environment just before it forks the user's command. */
static void before_fork(void)
{
    const char *job = getenv("SLURM_JOB_ID");

    if (salloc.warden < 0 || !job || strcmp(job, salloc.outer_job) == 0)
        return;
    start_controller(salloc.warden, job);
    salloc.warden = -1;
}

static void after_no_shell(int status, void *unused)
{
    char clue[64];

    snprintf(clue, sizeof(clue), "?%d.%" PRId64, getsid(0), salloc.began);
    if (status == 0)
        start_controller(start_warden(0, environ), clue);
}

static void watch_salloc(void)
{
    const char *outer_job = getenv("SLURM_JOB_ID");

    if (salloc.began)
        return;
    salloc.began = clock_wall();
    if (arguments_find("no-shell", 0)) {
        on_exit(after_no_shell, NULL);
        return;
    }
    snprintf(salloc.outer_job, sizeof(salloc.outer_job), "%s", outer_job ? outer_job : "");
    salloc.warden = start_warden(getpid(), environ);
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
        /* Inherited from a step of another job, it would pass the script's work off as a step's. */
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

/* A job's options are fixed when it is made, so a step that asks for others would be let down. */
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

int job_options_submit(spank_t spank, const struct settings *settings)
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

    if (!environment_has(spank, ENV_JOB_SETTINGS) ||
        spank_get_item(spank, S_JOB_ID, &job) != ESPANK_SUCCESS ||
        spank_get_item(spank, S_JOB_ENV, &environment) != ESPANK_SUCCESS)
        return;
    snprintf(id, sizeof(id), "%" PRIu32, job);
    start_controller(start_warden(getppid(), environment), id);
}

/* The controller looks at the steps only now and then, and would miss a short one. */
void job_options_step(spank_t spank)
{
    struct settings settings = {0};
    uint32_t job = 0;
    uint32_t step = 0;
    char task[32];

    import_job_settings(&settings);

    int warden = is_in_use(&settings, SETTING_IDLE) ? start_warden(-1, environ) : -1;

    settings_clear(&settings);
    if (warden < 0)
        return;
    spank_get_item(spank, S_JOB_ID, &job);
    spank_get_item(spank, S_JOB_STEPID, &step);
    snprintf(task, sizeof(task), "%" PRIu32 ".%" PRIu32, job, step);
    instruct(warden, task, &(struct error){0});
}

void job_options_unused(spank_t spank)
{
    int status = 0;

    spank_get_item(spank, S_TASK_EXIT_STATUS, &status);
    for (enum setting setting = 0; WIFEXITED(status) && setting < SETTING_COUNT; setting++) {
        const struct setting_info *info = setting_info(setting);
        char name[INHERITED_NAME_SIZE];

        options_name_inherited(info->flag, name);
        if (setting != SETTING_NAME && !info->of_job && environment_has(spank, name)) {
            slurm_error(
                "mesh: --%s had no effect: it applies to srun, and the script ran none as a mesh",
                info->flag);
            return;
        }
    }
}
