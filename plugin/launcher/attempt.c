/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/attempt.h"

#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/compat.h"
#include "plugin/slurm/query.h"

#define OUTCOME_TIMEOUT (30 * SECOND)

/* How long a stuck srun has to print the output of the nodes that did end. */
#define STUCK_GRACE (500 * MILLISECOND)

/* How long after a rank's exit Slurm may kill the step because of it, for PMI or -K. */
#define KILL_REACTION_MAX (2 * SECOND)

/* One kill reaches different nodes up to this far apart. */
#define KILL_SKEW_MAX (250 * MILLISECOND)

/* Returns the exit code. */
static int wait_for_srun(struct launcher *launcher)
{
    int64_t deadline = INT64_MAX;
    int exit_code;

    launcher->srun_stuck = false;
    while (!srun_child_reap(launcher->srun, &exit_code)) {
        if (clock_steady() >= deadline) {
            srun_child_kill(launcher->srun);
            return 1;
        }
        json_decref(launcher_wait(launcher, deadline));
        if (deadline == INT64_MAX && launcher->srun_stuck)
            deadline = clock_steady() + STUCK_GRACE;
    }
    return exit_code;
}

static int run_srun(struct attempt *attempt, struct launcher *launcher, struct cmdline *srun,
                    struct srun_child *child, struct error *error)
{
    int64_t started = clock_steady();

    child->granted_fd = eventfd(0, EFD_CLOEXEC);
    if (child->granted_fd < 0)
        return error_errno(error, "cannot start srun");

    pid_t pid = srun_child_start(srun, child, error);

    if (pid > 0) {
        launcher->srun = pid;
        attempt->exit_code = wait_for_srun(launcher);
        launcher->srun = 0;
        attempt->ran = clock_steady() - started;
        attempt->granted = srun_child_granted(child->granted_fd);
    }
    close(child->granted_fd);
    return pid < 0 ? -1 : 0;
}

/* Leaves `view` empty, and succeeds, if the run is over or the controller never saw the attempt. A
 * suspension stops the agents but not the clock, so a timeout during one does not count. */
static int fetch_view(struct launcher *launcher, struct view *view, struct error *error)
{
    struct msg_closed closed;
    json_t *reply;

    for (;;) {
        json_t *request =
            MESSAGE_PACK(outcome, .token = launcher->token, .attempt = launcher->attempt);
        int64_t since = clock_wall();

        if ((reply = reconnect_call(launcher->reconnect, request, OUTCOME_TIMEOUT, error)))
            break;

        enum run_state state =
            launcher_interrupted(launcher) ? RUN_OVER : launcher_run_state(launcher, since);

        if (state != RUN_SUSPENDED)
            return state == RUN_OVER ? 0 : -1;
        launcher_sleep(launcher, clock_steady() + SECOND);
    }

    int result = MESSAGE_UNPACK(closed, reply, &closed, error);

    if (closed.mesh)
        result = view_decode(view, closed.mesh, error);
    json_decref(reply);
    return result;
}

int attempt_run(struct attempt *attempt, struct launcher *launcher, struct cmdline *srun,
                struct srun_child *child, struct error *error)
{
    struct view *view = &attempt->view;

    view_clear(view);
    cmdline_putenv(srun, ENV_LAUNCH "=%s %u %d", launcher->token, launcher->attempt,
                   launcher->own_job ? getpid() : 0);
    /* Only the foreground process group may read a terminal. Without a terminal srun gets its own
     * group, so that a signal to our group does not reach it twice. */
    child->shares_group = launcher->shares_terminal = isatty(STDIN_FILENO);
    if (run_srun(attempt, launcher, srun, child, error) < 0)
        return -1;
    if (launcher->reconnect && attempt->granted && fetch_view(launcher, view, error) < 0 &&
        settings_restart(&launcher->settings))
        launcher_print(launcher, "cannot tell how the attempt ended: %s", error->text);
    if (view->json)
        snprintf(launcher->name, sizeof(launcher->name), "%s", view->mesh.name);
    if (view->abort.exit_code)
        attempt->exit_code = view->abort.exit_code;
    return 0;
}

/* Whether an MPI plugin or -K makes Slurm kill the step when a rank exits. */
static bool exit_kills_step(const struct cmdline *srun, const slurm_conf_t *conf)
{
    const char *mpi = cmdline_value_or_env(srun, "mpi", "SLURM_MPI_TYPE");
    const char *kill = cmdline_value_or_env(srun, "kill-on-bad-exit", "SLURM_KILL_BAD_EXIT");

    if (!mpi)
        mpi = conf->mpi_default;
    return (mpi && !strstr(mpi, "none")) ||
           (kill ? strcmp(kill, "0") != 0 : conf->kill_on_bad_exit);
}

/* --wait kills the step that long after its first task has ended, which is usually the culprit. */
static bool wait_may_have_expired(const struct view *view, const struct cmdline *srun,
                                  const slurm_conf_t *conf)
{
    const char *given = cmdline_value_or_env(srun, "wait", "SLURM_WAIT");
    int64_t wait = (given ? cmdline_number(given, NULL) : conf->wait_time) * SECOND;
    int64_t failed = view->mesh.started + (view->verdict ? view->verdict->after : 0);

    return wait && view->mesh.ended - failed > wait - SECOND;
}

bool attempt_was_cancelled(const struct attempt *attempt, const struct cmdline *srun)
{
    const struct view *view = &attempt->view;
    int64_t delay = view->abort.killed_after;
    slurm_conf_t *conf = delay > KILL_SKEW_MAX && !*view->mesh.lost ? query_conf(NULL) : NULL;

    if (!conf)
        return false;

    bool cancelled = !wait_may_have_expired(view, srun, conf) &&
                     (delay > KILL_REACTION_MAX || !exit_kills_step(srun, conf));

    compat_free_conf(conf);
    return cancelled;
}
