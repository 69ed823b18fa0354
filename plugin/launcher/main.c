/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The launcher takes srun's place when a mesh may be restarted, keeps spares or runs on bundles. It
 * runs each attempt as a real srun, and owns the exit code. For sbatch and salloc it only adds to
 * the command line what the job will need. */
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/text/units.h"
#include "plugin/launcher/bundles.h"
#include "plugin/launcher/docket.h"
#include "plugin/launcher/holder.h"
#include "plugin/launcher/hostfile.h"
#include "plugin/launcher/sentry.h"
#include "plugin/launcher/series.h"
#include "plugin/launcher/spares.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/conf.h"

#define RELEASE_TIMEOUT (8 * SECOND)

static bool has_spares(const struct launch *launch)
{
    return settings_number(&launch->settings, SETTING_SPARES) > 0;
}

/* Without --no-kill, Slurm ends a job as soon as it marks one of its nodes down. */
static void survive_nodes(const struct launch *launch, struct invocation *request)
{
    const char *given = invocation_value(request, "no-kill");

    if (has_spares(launch) && !given)
        invocation_add(request, "--no-kill");
    else if (has_spares(launch) && launch->tool == TOOL_SRUN && strcasecmp(given, "off") == 0)
        launch_say(launch, "under --no-kill=off, Slurm ends the job once a lost node is marked "
                           "down, whatever the spares have done");
}

static int shape_job(struct launch *launch, struct invocation *request, struct error *error)
{
    if (!request)
        return error_set(error, "out of memory");

    int result = launch_has_bundles(launch) ? bundles_request(launch, request, error)
                                            : spares_request(launch, request, error);

    survive_nodes(launch, request);
    return result;
}

static int submit(struct launch *launch)
{
    struct invocation *request = invocation_copy(launch->typed);
    struct error error;
    int result = spares_check_job(launch, &error) < 0 ? -1 : shape_job(launch, request, &error);

    if (result == 0 && !launch->advisory) {
        invocation_setenv(request, ENV_HANDED_BACK, "1");
        result = invocation_exec(request, &error);
    }
    invocation_destroy(request);
    return result < 0 ? launch_refuse(launch, &error) : 0;
}

static int hold_mesh(struct launch *launch, struct error *error)
{
    unsigned char bits[(sizeof(launch->token) - 1) / 2];
    json_t *reply = NULL;

    randombytes_buf(bits, sizeof(bits));
    sodium_bin2hex(launch->token, sizeof(launch->token), bits, sizeof(bits));
    launch->reconnect =
        reconnect_open(launch->job, launch->own_job ? getpid() : 0,
                       json_pack("{ss ss}", "type", "hold", "token", launch->token), &reply, error);
    json_decref(reply);
    if (!launch->reconnect)
        return -1;
    launch->requeues = session_identity(reconnect_session(launch->reconnect))->restarts;
    return 0;
}

static int run_in_job(struct launch *launch)
{
    struct error error;

    if (hold_mesh(launch, &error) < 0) {
        if (launch_has_bundles(launch))
            return launch_refuse(launch, &error);
        launch_say(launch, "the ranks will not be restarted: %s", error.text);
    }

    int exit_code = series_run(launch);

    if (launch_has_bundles(launch))
        bundles_release(launch);
    if (launch->reconnect) {
        json_t *request = json_pack("{ss ss}", "type", "release", "token", launch->token);

        json_decref(reconnect_call(launch->reconnect, request, RELEASE_TIMEOUT, NULL));
    }
    reconnect_close(launch->reconnect);
    launch->reconnect = NULL;
    return exit_code;
}

static int run_in_own_job(struct launch *launch)
{
    struct invocation *request = invocation_copy(launch->typed);
    struct holder holder = {0};
    struct error error;
    int exit_code;

    if (shape_job(launch, request, &error) < 0)
        exit_code = launch_refuse(launch, &error);
    else if (holder_start(&holder, launch, request, &exit_code))
        exit_code = run_in_job(launch);
    holder_end(&holder, launch, exit_code, exit_code ? launch->ending_signal : launch->cut_short);
    invocation_destroy(request);
    return exit_code;
}

/* Inheriting must not break a script, so the job's bundles give way to an srun's own -n. */
static void drop_inherited_bundles(struct launch *launch)
{
    if (launch->settings.origin[SETTING_BUNDLES] <= ORIGIN_JOB &&
        invocation_value(launch->typed, "ntasks"))
        launch_unset(launch, SETTING_BUNDLES);
}

static bool flag_restarts(const struct launch *launch, enum setting setting)
{
    return launch->settings.origin[setting] == ORIGIN_FLAG &&
           settings_policy(&launch->settings, setting)->restarts;
}

static bool has_own_restart(const struct launch *launch)
{
    return flag_restarts(launch, SETTING_ON_FAILURE) || flag_restarts(launch, SETTING_ON_HANG);
}

static int check_cluster(const struct launch *launch, struct error *error)
{
    const char *cluster = invocation_value(launch->typed, "clusters");

    if (!cluster)
        cluster = getenv("SLURM_CLUSTERS");
    if (invocation_value(launch->typed, "no-allocate"))
        return error_set(error, "restart, spares and bundles need a job: leave out --no-allocate");
    if (cluster && strcmp(cluster, conf_cluster()) != 0)
        return error_set(error, "restart, spares and bundles work on this cluster only: leave out "
                                "--clusters, or submit a script there with sbatch");
    return 0;
}

/* For an srun that the launcher cannot serve. What it only inherits must not break it, so it then
 * runs as it would without the launcher. */
static int decline(struct launch *launch, struct error *error)
{
    if (has_own_restart(launch) || launch_has_bundles(launch) ||
        (has_spares(launch) && launch->settings.origin[SETTING_SPARES] == ORIGIN_FLAG))
        return launch_refuse(launch, error);
    launch_say(launch, "the ranks run once: %s", error->text);
    setenv(ENV_HANDED_BACK, "1", 1);
    invocation_exec(launch->typed, error);
    return launch_refuse(launch, error);
}

static int check_options(struct launch *launch, struct error *error)
{
    if (invocation_value(launch->typed, "pty") && has_own_restart(launch))
        return error_set(error, "a session on a terminal cannot be restarted: leave out --pty, or "
                                "use the policy abort");
    return spares_check(launch, error);
}

static int run(struct launch *launch)
{
    const char *job = invocation_value(launch->typed, "jobid");
    struct error error;

    drop_inherited_bundles(launch);
    if (check_cluster(launch, &error) < 0)
        return decline(launch, &error);
    if (check_options(launch, &error) < 0 || launch_catch_signals(launch, &error) < 0)
        return launch_refuse(launch, &error);
    if (!job)
        job = getenv("SLURM_JOB_ID");
    if (!job)
        return run_in_own_job(launch);
    snprintf(launch->job, sizeof(launch->job), "%s", job);
    return run_in_job(launch);
}

/* See handover.h. */
static int read_arguments(struct launch *launch, int argc, char **argv)
{
    int64_t command;

    if (argc < 6 || count_parse(argv[3], 1, argc - 5, &command, NULL) < 0 ||
        settings_decode(&launch->settings, argv[4], NULL) < 0)
        return -1;
    launch->advisory = strcmp(argv[1], "advise") == 0;
    if (strcmp(argv[1], "srun") != 0)
        launch->tool = strcmp(argv[1], "salloc") == 0 ? TOOL_SALLOC : TOOL_SBATCH;

    struct invocation *typed = invocation_parse(launch->tool, argv[2], argv + 5, (int)command);

    if (!typed)
        return -1;
    hostfile_inline(typed, "exclude");
    /* Without bundles, the order of its lines may be that of the ranks. */
    if (launch_has_bundles(launch))
        hostfile_inline(typed, "nodelist");
    launch->typed = typed;
    return 0;
}

int main(int argc, char **argv)
{
    static struct launch launch = {.tool = TOOL_SRUN, .wake = -1};

    if (argc == 4 && strcmp(argv[1], "sentry") == 0)
        return sentry_main(argv[2], argv[3]);
    if (argc >= 3 && strcmp(argv[1], "suspects") == 0)
        return docket_main(argc - 2, argv + 2);
    if (read_arguments(&launch, argc, argv) < 0 || sodium_init() < 0) {
        fputs("smesh-launcher is started by srun, sbatch and salloc, and not by hand\n", stderr);
        return 2;
    }

    const char *name = settings_text(&launch.settings, SETTING_NAME);

    snprintf(launch.name, sizeof(launch.name), "%s", name ? name : "");
    conf_site(&launch.site);
    return launch.tool == TOOL_SRUN ? run(&launch) : submit(&launch);
}
