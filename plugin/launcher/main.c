/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh-launcher replaces srun when a mesh may be restarted, has spares or runs on bundles. It runs
 * each attempt as a real srun, and decides the exit code. For sbatch and salloc it only adds the
 * options that the job will need, and runs them again.
 *
 * Before there is a job, spares.c or job_sizing.c size it, and for srun own_job.c allocates it. In
 * the job, restart_loop.c runs the attempts. */
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/units.h"
#include "plugin/launcher/batch_host_watch.h"
#include "plugin/launcher/implicit_options.h"
#include "plugin/launcher/job_sizing.h"
#include "plugin/launcher/own_job.h"
#include "plugin/launcher/restart_loop.h"
#include "plugin/launcher/spares.h"
#include "plugin/launcher/suspects_child.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/conf.h"

/* Without --no-kill, Slurm ends a job as soon as it marks one of its nodes down. */
static void add_no_kill(const struct launcher *launcher, struct cmdline *request)
{
    const char *given = cmdline_value(request, "no-kill");

    if (!given)
        cmdline_add(request, "--no-kill");
    else if (launcher->tool == TOOL_SRUN && strcasecmp(given, "off") == 0)
        launcher_print(launcher,
                       "under --no-kill=off, Slurm ends the job once a lost node is marked "
                       "down, whatever the spares have done");
}

static int size_job(struct launcher *launcher, struct cmdline *request, struct error *error)
{
    if (!request)
        return error_set(error, "out of memory");

    int result = launcher_has_bundles(launcher) ? job_sizing_apply(launcher, request, error)
                                                : spares_size_job(launcher, request, error);

    if (launcher_spares(launcher))
        add_no_kill(launcher, request);
    return result;
}

static int submit(struct launcher *launcher)
{
    struct cmdline *request = cmdline_copy(launcher->original);
    struct error error;

    launcher->directives = implicit_options_read_script(launcher);

    int result = spares_check_job(launcher, &error) < 0 ? -1 : size_job(launcher, request, &error);

    if (result == 0 && !launcher->advisory) {
        cmdline_putenv(request, ENV_LAUNCHER_DONE "=1");
        result = cmdline_exec(request, &error);
    }
    cmdline_destroy(request);
    return result < 0 ? launcher_fail(launcher, &error) : 0;
}

static int run_in_own_job(struct launcher *launcher)
{
    struct cmdline *request = cmdline_copy(launcher->original);
    struct error error;
    int exit_code = size_job(launcher, request, &error) < 0 ? launcher_fail(launcher, &error)
                                                            : own_job_run(launcher, request);

    cmdline_destroy(request);
    return exit_code;
}

/* An inherited option must not break a script, so an srun with -n ignores the job's bundles. */
static void drop_inherited_bundles(struct launcher *launcher)
{
    if (launcher->settings.origin[SETTING_BUNDLES] <= ORIGIN_JOB &&
        cmdline_value(launcher->original, "ntasks"))
        launcher_unset(launcher, SETTING_BUNDLES);
}

static bool is_restart_flag(const struct launcher *launcher, enum setting setting)
{
    return launcher->settings.origin[setting] == ORIGIN_FLAG &&
           settings_policy(&launcher->settings, setting)->restarts;
}

static bool has_restart_flag(const struct launcher *launcher)
{
    return is_restart_flag(launcher, SETTING_ON_FAILURE) ||
           is_restart_flag(launcher, SETTING_ON_HANG);
}

static int check_cluster(const struct launcher *launcher, struct error *error)
{
    const char *cluster = cmdline_value_or_env(launcher->original, "clusters", "SLURM_CLUSTERS");

    if (cmdline_value(launcher->original, "no-allocate"))
        return error_set(error, "restart, spares and bundles need a job: leave out --no-allocate");
    if (cluster && strcmp(cluster, conf_cluster()) != 0)
        return error_set(error, "restart, spares and bundles work on this cluster only: leave out "
                                "--clusters, or submit a script there with sbatch");
    return 0;
}

/* For an srun that the launcher cannot handle. Its own flags are refused. If it only inherits its
 * options, it runs as it would without the launcher. */
static int run_plain_srun(struct launcher *launcher, struct error *error)
{
    if (has_restart_flag(launcher) || launcher_has_bundles(launcher) ||
        (launcher_spares(launcher) && launcher->settings.origin[SETTING_SPARES] == ORIGIN_FLAG))
        return launcher_fail(launcher, error);
    launcher_print(launcher, "the ranks run once: %s", error->text);
    setenv(ENV_LAUNCHER_DONE, "1", 1);
    cmdline_exec(launcher->original, error);
    return launcher_fail(launcher, error);
}

static int check_options(struct launcher *launcher, struct error *error)
{
    if (cmdline_value(launcher->original, "pty") && has_restart_flag(launcher))
        return error_set(error, "a session on a terminal cannot be restarted: leave out --pty, or "
                                "use the policy abort");
    return spares_check_step(launcher, error);
}

static int run(struct launcher *launcher)
{
    const char *job = cmdline_value_or_env(launcher->original, "jobid", "SLURM_JOB_ID");
    struct error error;

    drop_inherited_bundles(launcher);
    if (check_cluster(launcher, &error) < 0)
        return run_plain_srun(launcher, &error);
    if (check_options(launcher, &error) < 0 || launcher_catch_signals(launcher, &error) < 0)
        return launcher_fail(launcher, &error);
    if (!job)
        return run_in_own_job(launcher);
    snprintf(launcher->job, sizeof(launcher->job), "%s", job);
    return restart_loop_run(launcher);
}

/* See plugin/proto/launcher.h. */
static int read_arguments(struct launcher *launcher, int argc, char **argv)
{
    int64_t command;

    if (argc < 6 || count_parse(argv[3], 1, argc - 5, &command, NULL) < 0 ||
        settings_decode(&launcher->settings, argv[4], NULL) < 0)
        return -1;
    launcher->advisory = strcmp(argv[1], "advise") == 0;
    if (strcmp(argv[1], "srun") != 0)
        launcher->tool = strcmp(argv[1], "salloc") == 0 ? TOOL_SALLOC : TOOL_SBATCH;

    struct cmdline *original = cmdline_parse(launcher->tool, argv[2], argv + 5, (int)command);

    if (!original)
        return -1;
    implicit_options_inline_hostfile(original, "exclude");
    /* Without bundles, the order of this file's lines may be the order of the ranks. */
    if (launcher_has_bundles(launcher))
        implicit_options_inline_hostfile(original, "nodelist");
    launcher->original = original;
    return 0;
}

int main(int argc, char **argv)
{
    static struct launcher launcher = {.tool = TOOL_SRUN, .signal_fd = -1};

    if (argc == 4 && strcmp(argv[1], "sentry") == 0)
        return batch_host_watch_main(argv[2], argv[3]);
    if (argc >= 3 && strcmp(argv[1], "suspects") == 0)
        return suspects_child_main(argc - 2, argv + 2);
    if (read_arguments(&launcher, argc, argv) < 0 || sodium_init() < 0) {
        fputs("smesh-launcher is started by srun, sbatch and salloc, and not by hand\n", stderr);
        return 2;
    }

    const char *name = settings_text(&launcher.settings, SETTING_NAME);

    snprintf(launcher.name, sizeof(launcher.name), "%s", name ? name : "");
    return launcher.tool == TOOL_SRUN ? run(&launcher) : submit(&launcher);
}
