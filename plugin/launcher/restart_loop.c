/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/restart_loop.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/restart/backoff.h"
#include "plugin/launcher/batch_host_watch.h"
#include "plugin/launcher/bundles.h"
#include "plugin/launcher/mesh_nodes.h"
#include "plugin/launcher/spares.h"
#include "plugin/launcher/stdin_replay.h"
#include "plugin/launcher/step_nodes.h"
#include "plugin/proto/variables.h"

#define RELEASE_TIMEOUT (8 * SECOND)

struct restart_loop {
    struct launcher *launcher;
    struct cmdline *step; /* the options that all attempts share */
    struct job_status job_status;
    struct mesh_nodes nodes;
    struct batch_host_watch watch;
    struct backoff backoff;
    struct stdin_replay replay;
    struct attempt last;
};

/* Reloads the job's status, retrying while slurmctld is down, and prints why if it gives up. */
static bool job_is_running(struct restart_loop *loop)
{
    int64_t deadline = clock_steady() + SLURMCTLD_TIMEOUT;
    struct launcher *launcher = loop->launcher;
    struct error error;

    job_status_clear(&loop->job_status);
    for (int tries = 0; job_status_load(&loop->job_status, launcher_job_id(launcher), &error) < 0;
         tries++) {
        if (tries == 0)
            launcher_print(launcher, "%s; trying again", error.text);
        if (clock_steady() > deadline) {
            launcher_print(launcher, "no restart: %s", error.text);
            return false;
        }
        if (!launcher_sleep(launcher, clock_steady() + SECOND))
            return false;
    }
    return loop->job_status.running && launcher_run_state(launcher, 0) != RUN_OVER;
}

static void warn_about_spares(const struct launcher *launcher)
{
    if (!settings_restart(&launcher->settings))
        launcher_print(launcher, "the spares stand idle without --mesh-on-failure=restart");
    else if (!launcher->own_job && !getenv(ENV_NO_KILL))
        launcher_print(launcher,
                       "unless this job has --no-kill, Slurm ends it once a lost node is marked "
                       "down: give sbatch or salloc that flag, or --mesh-spares");
}

/* With "all" or a rank's number, --input still means srun's own standard input. */
static bool reads_stdin(const struct launcher *launcher)
{
    const char *input = cmdline_value_or_env(launcher->original, "input", "SRUN_INPUT");

    if (!input)
        input = getenv("SLURM_STDINMODE");
    return !input || strcasecmp(input, "all") == 0 || !input[strspn(input, "0123456789")];
}

/* The mesh stops the ranks itself, to tell the culprit from the ranks that were stopped. */
static void disable_kill_on_bad_exit(struct restart_loop *loop)
{
    const char *given = cmdline_value(loop->step, "kill-on-bad-exit");

    if (given && strcmp(given, "0") == 0)
        launcher_print(
            loop->launcher,
            "--kill-on-bad-exit=0 has no effect: a restart stops all ranks when one fails");
    cmdline_add(loop->step, "--kill-on-bad-exit=0");
}

/* These options were for the job that the launcher allocated, and not for its steps. */
static void remove_job_options(struct cmdline *srun)
{
    static const char *const job_only[] = {"begin",     "constraint", "core-spec", "exclusive",
                                           "immediate", "time",       "x11"};

    for (size_t i = 0; i < sizeof(job_only) / sizeof(*job_only); i++)
        cmdline_remove(srun, job_only[i]);
}

static int prepare(struct restart_loop *loop, struct error *error)
{
    struct launcher *launcher = loop->launcher;

    loop->step = cmdline_copy(launcher->original);
    if (!loop->step)
        return error_set(error, "out of memory");
    if (launcher->own_job)
        remove_job_options(loop->step);
    if (!settings_restart(&launcher->settings) && !launcher_spares(launcher))
        return 0;
    if (settings_policy(&launcher->settings, SETTING_ON_FAILURE)->restarts)
        disable_kill_on_bad_exit(loop);
    if (reads_stdin(launcher))
        stdin_replay_init(&loop->replay);
    if (job_status_load(&loop->job_status, launcher_job_id(launcher), error) < 0 ||
        spares_choose(launcher, &loop->job_status, &loop->nodes, loop->step, error) < 0)
        return -1;
    if (launcher_spares(launcher))
        warn_about_spares(launcher);
    return 0;
}

static int run_attempt(struct restart_loop *loop, struct error *error)
{
    struct launcher *launcher = loop->launcher;
    struct cmdline *srun = cmdline_copy(loop->step);
    struct srun_child child = {0};
    int result = -1;

    if (!srun)
        return error_set(error, "out of memory");
    if (launcher->attempt > 0)
        cmdline_add(srun, "--open-mode=append");
    if (loop->job_status.batch && launcher_spares(launcher))
        batch_host_watch_update(&loop->watch, launcher, &loop->nodes.set,
                                loop->job_status.batch_host);
    child.inherited_fd = step_nodes_apply(&loop->nodes, launcher, srun, error);
    if (child.inherited_fd >= 0 && !launcher_interrupted(launcher) &&
        (child.input = stdin_replay_begin(&loop->replay, error)) >= 0) {
        result = attempt_run(&loop->last, launcher, srun, &child, error);
        stdin_replay_end(&loop->replay);
    }
    if (child.inherited_fd > 0)
        close(child.inherited_fd);
    cmdline_destroy(srun);
    return result;
}

/* Looks for slurmstepd's error message for a task that it cannot exec. */
static bool could_not_exec(const struct verdict *verdict)
{
    const json_t *lines = verdict ? verdict->tail : NULL;
    const char *last = json_string_value(json_array_get(lines, json_array_size(lines) - 1));

    return last && strstr(last, "error: execve(): ");
}

static bool policy_restarts(const struct view *view, const struct settings *settings)
{
    if (!view->verdict || !verdict_policy(view->verdict, settings)->restarts)
        return false;
    /* When all ranks fail at once, the step may be over before there is anything to abort. */
    return view->abort.by == ABORT_BY_VERDICT ||
           (view->abort.by == ABORT_NONE && view->verdict->kind == VERDICT_FAILURE);
}

/* Slurm may refuse a step that it accepted before, as it does just after slurmctld restarts. */
static bool was_refused(const struct restart_loop *loop)
{
    return loop->launcher->attempt > 0 && !loop->last.granted && loop->last.exit_code == 1;
}

/* Whether the attempt ended by a fault that calls for a restart, and not by a stop or a cancel. */
static bool should_restart(struct restart_loop *loop)
{
    struct launcher *launcher = loop->launcher;
    const struct view *view = &loop->last.view;

    if (!settings_restart(&launcher->settings) || loop->last.exit_code == 0 ||
        (!view->json && !was_refused(loop)) || view_was_stopped(view) ||
        launcher_interrupted(launcher) || !job_is_running(loop))
        return false;

    int lost = mesh_nodes_find_lost(&loop->nodes, launcher, &loop->last, &loop->job_status);

    if (lost != 0)
        return lost > 0;
    if (attempt_was_cancelled(&loop->last, loop->step)) {
        launcher_print(launcher, "no restart: the step was cancelled");
        return false;
    }
    return was_refused(loop) || policy_restarts(view, &launcher->settings);
}

static int check_can_restart(const struct restart_loop *loop, int64_t limit, struct error *error)
{
    if (could_not_exec(loop->last.view.verdict))
        return error_set(error, "the command cannot be run");
    if (cmdline_value(loop->launcher->original, "pty"))
        return error_set(error, "this is a session on a terminal");
    if (loop->launcher->attempt >= limit)
        return error_set(error, "attempt %" PRId64 " was the last, by --mesh-restarts=%" PRId64,
                         limit, limit);
    if (loop->replay.overflowed)
        return error_set(error,
                         "over %s came through standard input, which cannot be given again: "
                         "read it from a file",
                         size_format(STDIN_REPLAY_MAX).text);
    return 0;
}

/* Replaces nodes and backs off. Returns whether the next attempt can start. */
static bool prepare_restart(struct restart_loop *loop)
{
    struct launcher *launcher = loop->launcher;
    int64_t limit = settings_number(&launcher->settings, SETTING_RESTARTS);
    uint32_t next = launcher->attempt + 1;
    struct error error;
    int replaced = check_can_restart(loop, limit, &error) < 0
                       ? -1
                       : mesh_nodes_replace(&loop->nodes, launcher, next == limit, &error);

    /* The job may have ended during the probes. */
    if (!launcher_sleep(launcher, 0) || (replaced && !job_is_running(loop)))
        return false;
    if (replaced < 0) {
        launcher_print(launcher, "no restart: %s", error.text);
        return false;
    }

    int64_t delay = backoff_after(&loop->backoff, loop->last.ran);

    if (replaced || !delay) {
        launcher_print(launcher, "restart %" PRIu32 " of %" PRId64, next, limit);
        return true;
    }
    launcher_print(launcher, "restart %" PRIu32 " of %" PRId64 ", in %s", next, limit,
                   duration_format(delay).text);
    return launcher_sleep(launcher, clock_steady() + delay) && job_is_running(loop);
}

static void run_attempts(struct restart_loop *loop)
{
    struct launcher *launcher = loop->launcher;
    struct error error;

    for (;; launcher->attempt++) {
        if (run_attempt(loop, &error) < 0) {
            int code = launcher_fail(launcher, &error);

            loop->last.exit_code = launcher->attempt ? loop->last.exit_code : code;
            return;
        }
        mesh_nodes_record_attempt(&loop->nodes, launcher, &loop->last);
        if (!should_restart(loop) || !prepare_restart(loop))
            return;
    }
}

/* Has the controller keep the mesh open between its attempts. */
static int hold_mesh(struct launcher *launcher, struct error *error)
{
    unsigned char bits[(sizeof(launcher->token) - 1) / 2];
    json_t *reply = NULL;

    randombytes_buf(bits, sizeof(bits));
    sodium_bin2hex(launcher->token, sizeof(launcher->token), bits, sizeof(bits));
    launcher->reconnect =
        reconnect_open(launcher->job, launcher->own_job ? getpid() : 0,
                       MESSAGE_PACK(hold, .token = launcher->token), &reply, error);
    json_decref(reply);
    if (!launcher->reconnect)
        return -1;
    launcher->requeues =
        session_endpoint(reconnect_session(launcher->reconnect))->identity.restarts;
    return 0;
}

static void release_mesh(struct launcher *launcher)
{
    json_t *request = MESSAGE_PACK(release, .token = launcher->token);

    json_decref(reconnect_call(launcher->reconnect, request, RELEASE_TIMEOUT, NULL));
    reconnect_close(launcher->reconnect);
    launcher->reconnect = NULL;
}

int restart_loop_run(struct launcher *launcher)
{
    struct restart_loop loop = {.launcher = launcher};
    struct error error;

    if (hold_mesh(launcher, &error) < 0) {
        if (launcher_has_bundles(launcher))
            return launcher_fail(launcher, &error);
        launcher_print(launcher, "the ranks will not be restarted: %s", error.text);
    }
    if (prepare(&loop, &error) < 0)
        loop.last.exit_code = launcher_fail(launcher, &error);
    else
        run_attempts(&loop);
    launcher->aborted = loop.last.view.abort.by != ABORT_NONE;
    batch_host_watch_stop(&loop.watch);
    mesh_nodes_clear(&loop.nodes);
    job_status_clear(&loop.job_status);
    stdin_replay_clear(&loop.replay);
    cmdline_destroy(loop.step);
    view_clear(&loop.last.view);
    bundles_clear(&launcher->bundles);
    if (launcher->reconnect)
        release_mesh(launcher);
    return loop.last.exit_code;
}
