/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/attempt.h"

#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/wire/field.h"
#include "plugin/proto/variables.h"

/* What a stranded srun is given to print the output of the nodes that did end. */
#define LAST_OUTPUT (500 * MILLISECOND)

#define OUTCOME_TIMEOUT (30 * SECOND)

static bool all_among(const struct rankset *ranks, const struct rankset *a, const struct rankset *b)
{
    for (uint32_t rank = rankset_next(ranks, 0); rank != RANK_NONE;
         rank = rankset_next(ranks, rank + 1)) {
        if (!rankset_has(a, rank) && !rankset_has(b, rank))
            return false;
    }
    return true;
}

json_t *attempt_unfinished(const json_t *view)
{
    const json_t *statuses = json_object_get(view, "ranks");
    json_t *layout = json_object_get(view, "layout");
    json_t *nodes = json_object();
    struct rankset stopped = {0};
    struct rankset failed = {0};
    struct rankset ranks = {0};
    const char *node;
    json_t *value;

    rankset_parse(&stopped, field_text(statuses, "Stopped"), NULL);
    rankset_parse(&failed, field_text(statuses, "Failed"), NULL);
    json_object_foreach(layout, node, value) {
        rankset_parse(&ranks, field_text(layout, node), NULL);
        if (!all_among(&ranks, &stopped, &failed))
            json_object_set(nodes, node, value);
    }
    rankset_clear(&stopped);
    rankset_clear(&failed);
    rankset_clear(&ranks);
    return nodes;
}

bool attempt_was_ended(const struct attempt *attempt)
{
    const json_t *abort = json_object_get(attempt->view, "abort");

    return json_is_object(abort) && !field_is(abort, "by", "verdict");
}

const char *attempt_culprit_node(const struct attempt *attempt)
{
    const json_t *verdict = json_object_get(attempt->view, "verdict");
    const char *node = field_text(verdict, "nodes");
    const char *its_ranks = field_text(json_object_get(attempt->view, "layout"), node);
    struct rankset culprits = {0};
    struct rankset ranks = {0};
    bool all_on_it = rankset_parse(&culprits, field_text(verdict, "culprit"), NULL) == 0 &&
                     culprits.count > 0 && rankset_parse(&ranks, its_ranks, NULL) == 0 &&
                     all_among(&culprits, &ranks, &ranks);

    rankset_clear(&culprits);
    rankset_clear(&ranks);
    if (field_is(verdict, "kind", "node-loss") || field_is(verdict, "confidence", "unsure"))
        return NULL;
    return all_on_it ? node : NULL;
}

/* Whether the controller has closed an aborted attempt, and Slurm cannot. */
static bool is_stranded(const struct launch *launch, const json_t *message)
{
    const json_t *view = json_object_get(message, "mesh");

    if (!field_is(message, "type", "aborted") ||
        field_number(message, "attempt") != launch->attempt || !field_seconds(view, "ended"))
        return false;

    json_t *unfinished = attempt_unfinished(view);
    bool stranded = *field_text(view, "lost") || json_object_size(unfinished) > 0;

    json_decref(unfinished);
    return stranded;
}

/* srun would wait minutes for a lost node. Returns whether it ended by itself. */
static bool watch(struct attempt *attempt, struct launch *launch)
{
    int64_t deadline = INT64_MAX;

    while (!child_reap(launch->srun, &attempt->exit_code)) {
        if (clock_steady() >= deadline) {
            child_kill(launch->srun);
            return false;
        }

        json_t *message = launch_wait(launch, deadline);

        if (deadline == INT64_MAX && is_stranded(launch, message))
            deadline = clock_steady() + LAST_OUTPUT;
        json_decref(message);
    }
    return true;
}

/* A suspension stops the agents, and in a batch job this process too, but not the clock. */
static json_t *ask_outcome(struct launch *launch)
{
    json_t *request = json_pack("{ss ss sI}", "type", "outcome", "token", launch->token, "attempt",
                                (json_int_t)launch->attempt);
    enum course course = COURSE_SUSPENDED;
    json_t *reply = NULL;
    struct error error;

    while (!reply && course == COURSE_SUSPENDED) {
        int64_t since = clock_wall();

        reply = reconnect_call(launch->reconnect, json_incref(request), OUTCOME_TIMEOUT, &error);
        if (!reply)
            course = launch_interrupted(launch) ? COURSE_OVER : launch_course(launch, since);
        if (!reply && course == COURSE_SUSPENDED)
            launch_pause(launch, clock_steady() + SECOND);
    }

    json_t *view = json_object_get(reply, "mesh");

    if (!reply && course != COURSE_OVER && settings_restart(&launch->settings))
        launch_say(launch, "cannot tell how the attempt ended: %s", error.text);
    view = json_is_object(view) ? json_incref(view) : NULL;
    json_decref(reply);
    json_decref(request);
    return view;
}

static int run_srun(struct attempt *attempt, struct launch *launch, struct invocation *srun,
                    struct child *child, struct error *error)
{
    int64_t started = clock_steady();

    child->granted = eventfd(0, EFD_CLOEXEC);
    if (child->granted < 0)
        return error_errno(error, "cannot start srun");

    pid_t pid = child_start(srun, child, error);

    if (pid > 0) {
        launch->srun = pid;
        if (!watch(attempt, launch))
            attempt->exit_code = 1;
        launch->srun = 0;
        attempt->ran = clock_steady() - started;
        attempt->granted = child_was_granted(child->granted);
    }
    close(child->granted);
    return pid < 0 ? -1 : 0;
}

int attempt_run(struct attempt *attempt, struct launch *launch, struct invocation *srun,
                struct child *child, struct error *error)
{
    char marker[96];

    snprintf(marker, sizeof(marker), "%s %u %d", launch->token, launch->attempt,
             launch->own_job ? getpid() : 0);
    invocation_setenv(srun, ENV_LAUNCH, marker);
    /* Only the foreground process group may read a terminal. Otherwise srun is better off in a
     * group of its own, where a signal to ours does not reach it twice. */
    child->shares_group = launch->shares_terminal = isatty(STDIN_FILENO);
    if (run_srun(attempt, launch, srun, child, error) < 0)
        return -1;
    attempt->view = launch->reconnect && attempt->granted ? ask_outcome(launch) : NULL;
    if (attempt->view)
        snprintf(launch->name, sizeof(launch->name), "%s", field_text(attempt->view, "name"));

    int code = (int)field_number(json_object_get(attempt->view, "abort"), "exit_code");

    if (code)
        attempt->exit_code = code;
    return 0;
}
