/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/series.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/restart/backoff.h"
#include "common/wire/field.h"
#include "plugin/launcher/cancel.h"
#include "plugin/launcher/crew.h"
#include "plugin/launcher/holder.h"
#include "plugin/launcher/replay.h"
#include "plugin/launcher/spares.h"
#include "plugin/proto/variables.h"

struct series {
    struct launch *launch;
    struct invocation *step; /* what all attempts have in common */
    struct job_status job_status;
    struct crew crew;
    struct backoff backoff;
    struct replay *replay; /* NULL where srun is simply left with our standard input */
    struct attempt last;
};

/* Says why if it fails, unless the user has ended the run. */
static bool job_goes_on(struct series *series)
{
    int64_t deadline = clock_steady() + SLURMCTLD_TIMEOUT;
    struct launch *launch = series->launch;
    struct error error;

    job_status_clear(&series->job_status);
    for (int tries = 0; job_status_load(&series->job_status, launch_job_id(launch), &error) < 0;
         tries++) {
        if (tries == 0)
            launch_say(launch, "%s; trying again", error.text);
        if (clock_steady() > deadline) {
            launch_say(launch, "no restart: %s", error.text);
            return false;
        }
        if (!launch_pause(launch, clock_steady() + SECOND))
            return false;
    }
    return series->job_status.running && launch_course(launch, 0) != COURSE_OVER;
}

static void warn_of_spares(const struct launch *launch)
{
    if (!settings_restart(&launch->settings))
        launch_say(launch, "the spares stand idle without --mesh-on-failure=restart");
    else if (!launch->own_job && !getenv(ENV_NO_KILL))
        launch_say(launch,
                   "unless this job has --no-kill, Slurm ends it once a lost node is marked "
                   "down: give sbatch or salloc that flag, or --mesh-spares");
}

/* With "all" or a rank's number, --input still means srun's own standard input. */
static bool reads_our_input(const struct launch *launch)
{
    const char *input = invocation_value(launch->typed, "input");

    if (!input)
        input = getenv("SRUN_INPUT");
    if (!input)
        input = getenv("SLURM_STDINMODE");
    return !input || strcasecmp(input, "all") == 0 || !input[strspn(input, "0123456789")];
}

/* The mesh ends the step itself, so that it can tell the culprit from the ranks it stopped. */
static void overrule_kill(struct series *series)
{
    const char *given = invocation_value(series->step, "kill-on-bad-exit");

    if (given && strcmp(given, "0") == 0)
        launch_say(series->launch,
                   "--kill-on-bad-exit=0 has no effect: a restart stops all ranks when one fails");
    invocation_add(series->step, "--kill-on-bad-exit=0");
}

static int prepare(struct series *series, struct error *error)
{
    struct launch *launch = series->launch;

    series->step = invocation_copy(launch->typed);
    if (!series->step)
        return error_set(error, "out of memory");
    if (launch->own_job)
        holder_strip(series->step);
    if (!settings_restart(&launch->settings) && !settings_number(&launch->settings, SETTING_SPARES))
        return 0;
    if (settings_policy(&launch->settings, SETTING_ON_FAILURE)->restarts)
        overrule_kill(series);
    if (reads_our_input(launch))
        series->replay = replay_create();
    if (job_status_load(&series->job_status, launch_job_id(launch), error) < 0 ||
        spares_set_aside(launch, &series->job_status, &series->crew, series->step, error) < 0)
        return -1;
    if (settings_number(&launch->settings, SETTING_SPARES))
        warn_of_spares(launch);
    return 0;
}

static int run_with_input(struct series *series, struct invocation *srun, struct child *child,
                          struct error *error)
{
    child->input = series->replay ? replay_begin(series->replay, error) : STDIN_FILENO;
    if (child->input < 0)
        return -1;
    json_decref(series->last.view);
    series->last.view = NULL;

    int result = attempt_run(&series->last, series->launch, srun, child, error);

    if (series->replay)
        replay_end(series->replay);
    return result;
}

static int run_once(struct series *series, struct error *error)
{
    struct launch *launch = series->launch;
    struct invocation *srun = invocation_copy(series->step);

    if (!srun)
        return error_set(error, "out of memory");
    if (launch->attempt > 0)
        invocation_add(srun, "--open-mode=append");
    crew_guard(&series->crew, launch, &series->job_status);

    struct child child = {.passed = crew_place(&series->crew, launch, srun, error)};
    int result = child.passed < 0 || launch_interrupted(launch)
                     ? -1
                     : run_with_input(series, srun, &child, error);

    if (child.passed > 0)
        close(child.passed);
    invocation_destroy(srun);
    return result;
}

/* slurmstepd's own last words when it cannot exec a task. */
static bool could_not_exec(const json_t *verdict)
{
    const json_t *lines = json_object_get(verdict, "stderr");
    const char *last = json_string_value(json_array_get(lines, json_array_size(lines) - 1));

    return last && strstr(last, "error: execve(): ");
}

static bool verdict_restarts(const struct settings *settings, const json_t *view)
{
    const json_t *verdict = json_object_get(view, "verdict");
    const json_t *abort = json_object_get(view, "abort");
    bool aborted = field_is(abort, "by", "verdict");

    /* When all ranks fail at once, the step may be over before there is anything to abort. */
    if (field_is(verdict, "kind", "failure"))
        return (aborted || !json_is_object(abort)) &&
               settings_policy(settings, SETTING_ON_FAILURE)->restarts;
    if (field_is(verdict, "tag", "hang"))
        return aborted && settings_policy(settings, SETTING_ON_HANG)->restarts;
    /* For a lost node or an overdue rank, either policy will do. */
    return aborted;
}

/* Slurm may refuse a step that it took before, as it does just after slurmctld has restarted. */
static bool was_refused(const struct series *series)
{
    return series->launch->attempt > 0 && !series->last.granted && series->last.exit_code == 1;
}

/* Whether the attempt ended by a fault that the user wants mended, and not by anybody's wish. */
static bool wants_another(struct series *series)
{
    struct launch *launch = series->launch;
    const json_t *view = series->last.view;

    if (!settings_restart(&launch->settings) || series->last.exit_code == 0 ||
        (!view && !was_refused(series)) || launch_was_stopped(view) || launch_interrupted(launch))
        return false;
    if (!job_goes_on(series))
        return false;

    int lost = crew_call_roll(&series->crew, launch, &series->last, &series->job_status);

    if (lost == 0 && cancel_detect(view, series->step)) {
        launch_say(launch, "no restart: the step was cancelled");
        return false;
    }
    return lost > 0 ||
           (lost == 0 && (was_refused(series) || verdict_restarts(&launch->settings, view)));
}

static int check_obstacles(const struct series *series, int64_t limit, struct error *error)
{
    if (could_not_exec(json_object_get(series->last.view, "verdict")))
        return error_set(error, "the command cannot be run");
    if (invocation_value(series->launch->typed, "pty"))
        return error_set(error, "this is a session on a terminal");
    if (series->launch->attempt >= limit)
        return error_set(error, "attempt %" PRId64 " was the last, by --mesh-restarts=%" PRId64,
                         limit, limit);
    if (series->replay && !replay_is_whole(series->replay))
        return error_set(error,
                         "over %s came through standard input, which cannot be given again: "
                         "read it from a file",
                         size_format(REPLAY_MAX).text);
    return 0;
}

/* Returns whether the next attempt can start. */
static bool get_ready(struct series *series)
{
    struct launch *launch = series->launch;
    int64_t limit = settings_number(&launch->settings, SETTING_RESTARTS);
    uint32_t next = launch->attempt + 1;
    struct error error;
    int replaced = check_obstacles(series, limit, &error) < 0
                       ? -1
                       : crew_mend(&series->crew, launch, next == limit, &error);

    /* Probes take their time, in which the job may have ended. */
    if (!launch_pause(launch, 0) || (replaced && !job_goes_on(series)))
        return false;
    if (replaced < 0) {
        launch_say(launch, "no restart: %s", error.text);
        return false;
    }

    int64_t pause = backoff_after(&series->backoff, series->last.ran);

    if (replaced || !pause) {
        launch_say(launch, "restart %" PRIu32 " of %" PRId64, next, limit);
        return true;
    }
    launch_say(launch, "restart %" PRIu32 " of %" PRId64 ", in %s", next, limit,
               duration_format(pause).text);
    return launch_pause(launch, clock_steady() + pause) && job_goes_on(series);
}

static void run_attempts(struct series *series)
{
    struct launch *launch = series->launch;
    struct error error;

    for (;; launch->attempt++) {
        if (run_once(series, &error) < 0) {
            int code = launch_refuse(launch, &error);

            series->last.exit_code = launch->attempt ? series->last.exit_code : code;
            return;
        }
        crew_review(&series->crew, launch, &series->last);
        if (!wants_another(series) || !get_ready(series))
            return;
    }
}

int series_run(struct launch *launch)
{
    struct series series = {.launch = launch};
    struct error error;

    if (prepare(&series, &error) < 0)
        series.last.exit_code = launch_refuse(launch, &error);
    else
        run_attempts(&series);
    launch->cut_short = json_is_object(json_object_get(series.last.view, "abort"));
    crew_clear(&series.crew);
    job_status_clear(&series.job_status);
    replay_destroy(series.replay);
    invocation_destroy(series.step);
    json_decref(series.last.view);
    return series.last.exit_code;
}
