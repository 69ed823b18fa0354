/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/attempt.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/wire/field.h"
#include "plugin/spank/ticket.h"

#define LOOK_INTERVAL (250 * MILLISECOND)
#define LOOK_PATIENCE (2 * SECOND)
#define OUTCOME_PATIENCE (30 * SECOND)

bool attempt_lost(const json_t *view, const char *node)
{
    const char *lost = field_text(view, "lost");

    while (*lost) {
        size_t length = strcspn(lost, ",");

        if (length == strlen(node) && strncmp(lost, node, length) == 0)
            return true;
        lost += length + (lost[length] == ',');
    }
    return false;
}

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
    json_t *nodes = json_array();
    struct rankset stopped = {0};
    struct rankset failed = {0};
    struct rankset ranks = {0};
    const char *node;
    json_t *value;

    rankset_parse(&stopped, field_text(statuses, "Stopped"), NULL);
    rankset_parse(&failed, field_text(statuses, "Failed"), NULL);
    json_object_foreach(layout, node, value) {
        rankset_parse(&ranks, field_text(layout, node), NULL);
        if (!attempt_lost(view, node) && !all_among(&ranks, &stopped, &failed))
            json_array_append_new(nodes, json_string(node));
    }
    rankset_clear(&stopped);
    rankset_clear(&failed);
    rankset_clear(&ranks);
    return nodes;
}

static void learn_name(struct launch *launch, const json_t *view)
{
    if (view)
        snprintf(launch->name, sizeof(launch->name), "%s", field_text(view, "name"));
}

static bool only_the_lost_remain(struct launch *launch)
{
    json_t *request = json_pack("{ss ss}", "type", "status", "name", launch->name);
    json_t *reply = tether_call(launch->tether, request, LOOK_PATIENCE, NULL);
    const json_t *meshes = json_object_get(reply, "meshes");
    const json_t *view = json_array_get(meshes, json_array_size(meshes) - 1);
    json_t *unfinished = attempt_unfinished(view);
    bool only = *field_text(view, "lost") && json_array_size(unfinished) == 0;

    json_decref(unfinished);
    json_decref(reply);
    return only;
}

/* srun would wait minutes for a lost node. It is killed one look after the other ranks have gone,
 * which lets their last output through. Returns whether it ended by itself. */
static bool watch(struct attempt *attempt, struct launch *launch)
{
    int64_t next_look = INT64_MAX;
    bool stranded = false;

    while (!child_reap(launch->srun, &attempt->exit_code)) {
        json_t *message = launch_wait(launch, next_look);

        if (field_is(message, "type", "aborted") &&
            field_number(message, "attempt") == launch->attempt) {
            learn_name(launch, json_object_get(message, "mesh"));
            next_look = clock_steady() + LOOK_INTERVAL;
        }
        json_decref(message);
        if (clock_steady() < next_look)
            continue;
        if (stranded) {
            child_kill(launch->srun);
            return false;
        }
        stranded = only_the_lost_remain(launch);
        next_look = clock_steady() + LOOK_INTERVAL;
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

    if (!reply && launch_restarts(launch))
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
    learn_name(launch, attempt->view);

    int code = (int)field_number(json_object_get(attempt->view, "abort"), "exit_code");

    if (code || !by_itself)
        attempt->exit_code = code ? code : 1;
    return 0;
}
