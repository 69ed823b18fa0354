/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/attempt.h"

#include <stdio.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/wire/field.h"
#include "plugin/spank/ticket.h"

/* What a stranded srun is given to print the output of the nodes that did end. */
#define LAST_OUTPUT (500 * MILLISECOND)

#define OUTCOME_PATIENCE (30 * SECOND)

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

static json_t *ask_outcome(struct launch *launch)
{
    struct error error;
    json_t *request = json_pack("{ss ss sI}", "type", "outcome", "token", launch->token, "attempt",
                                (json_int_t)launch->attempt);
    json_t *reply = tether_call(launch->tether, request, OUTCOME_PATIENCE, &error);
    json_t *view = json_object_get(reply, "mesh");

    if (!reply && settings_restart(&launch->settings))
        launch_say(launch, "cannot tell how the attempt ended: %s", error.text);
    view = json_is_object(view) ? json_incref(view) : NULL;
    json_decref(reply);
    return view;
}

int attempt_run(struct attempt *attempt, struct launch *launch, struct invocation *srun,
                struct child *child, struct error *error)
{
    int64_t started = clock_steady();
    char marker[96];

    snprintf(marker, sizeof(marker), "%s %u %d", launch->token, launch->attempt,
             launch->own_job ? getpid() : 0);
    invocation_setenv(srun, ENV_LAUNCH, marker);
    /* Only the foreground process group may read a terminal. Otherwise srun is better off in a
     * group of its own, where a signal to ours does not reach it twice. */
    child->shares_group = launch->shares_terminal = isatty(STDIN_FILENO);

    pid_t pid = child_start(srun, child, error);

    if (pid < 0)
        return -1;
    launch->srun = pid;

    bool by_itself = watch(attempt, launch);

    launch->srun = 0;
    attempt->ran = clock_steady() - started;
    attempt->view = launch->tether ? ask_outcome(launch) : NULL;
    if (attempt->view)
        snprintf(launch->name, sizeof(launch->name), "%s", field_text(attempt->view, "name"));

    int code = (int)field_number(json_object_get(attempt->view, "abort"), "exit_code");

    if (code || !by_itself)
        attempt->exit_code = code ? code : 1;
    return 0;
}
