/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/stop.h"

#include <signal.h>
#include <string.h>

#include "common/text/sanitize.h"
#include "common/wire/field.h"
#include "plugin/controller/finish.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/peer.h"

#define REASON_SIZE 256

/* Ranks that save and exit 0 have not finished their work. */
#define EXIT_STOPPED (128 + SIGTERM)

/* Each agent is told of its own ranks only. */
static void order(struct node *node, const struct rankset *ranks, const char *reason)
{
    struct rankset own = {0};

    for (uint32_t r = rankset_next(&node->ranks, 0); r != RANK_NONE;
         r = rankset_next(&node->ranks, r + 1)) {
        if (!ranks || rankset_has(ranks, r))
            rankset_add(&own, r, r);
    }
    if (node->agent && own.count > 0)
        peer_send(node->agent, json_pack("{ss so ss}", "type", "stop", "ranks",
                                         field_from_ranks(&own), "reason", reason));
    rankset_clear(&own);
}

/* Has `ranks`, or all if it is NULL, signalled and after the grace killed. They end as Stopped. */
static void stop_ranks(struct mesh *mesh, const struct rankset *ranks, const char *reason)
{
    const char *clean = SANITIZED(reason, REASON_SIZE);

    for (uint32_t i = 0; i < mesh->node_count; i++)
        order(&mesh->nodes[i], ranks, clean);
    if (ranks)
        json_array_append_new(
            mesh->stops, json_pack("{so ss}", "ranks", field_from_ranks(ranks), "reason", clean));
}

void stop_abort(struct mesh *mesh, const char *by, const char *reason, int exit_code)
{
    if (mesh->abort || (mesh->ended && !mesh->launcher_awaited))
        return;
    mesh->abort = json_pack("{ss ss si}", "by", by, "reason", SANITIZED(reason, REASON_SIZE),
                            "exit_code", exit_code);
    if (strcmp(by, "slurm") != 0)
        stop_ranks(mesh, NULL, reason);
    if (strcmp(by, "slurm") != 0 && strcmp(by, "verdict") != 0)
        mesh_say(mesh, "stopped: %s", reason);
    journal_event(mesh->controller, mesh,
                  json_pack("{ss ss ss}", "event", "abort", "by", by, "text",
                            field_text(mesh->abort, "reason")));
    journal_mesh_now(mesh);
    finish_review(mesh);
    finish_tell_launcher(mesh);
    mesh_touch(mesh);
}

/* An abort that came during start-up, or while the agent was away, is honoured. */
static void node_joined(struct mesh *mesh, struct node *node)
{
    struct rankset ranks = {0};
    json_t *stop;
    size_t i;

    json_array_foreach(mesh->stops, i, stop) {
        if (rankset_parse(&ranks, field_text(stop, "ranks"), NULL) == 0)
            order(node, &ranks, field_text(stop, "reason"));
    }
    rankset_clear(&ranks);
    if (mesh->abort && !field_is(mesh->abort, "by", "slurm"))
        order(node, NULL, field_text(mesh->abort, "reason"));
}

/* The user's wish outranks a policy's, so that no new attempt follows it. */
static void stop_for_user(struct mesh *mesh, const char *reason)
{
    if (field_is(mesh->abort, "by", "slurm"))
        stop_ranks(mesh, NULL, reason);
    stop_abort(mesh, "user", reason, EXIT_STOPPED);
    if (field_is(mesh->abort, "by", "verdict") && mesh->launcher_awaited) {
        json_object_set_new(mesh->abort, "by", json_string("user"));
        journal_mesh_now(mesh);
        finish_tell_launcher(mesh);
    }
}

static int stop_some(struct mesh *mesh, const char *text, const char *reason, struct error *error)
{
    struct rankset ranks = {0};
    int result = rankset_parse(&ranks, text, error);

    if (result == 0 && rankset_next(&ranks, mesh->size) != RANK_NONE)
        result = error_set(error, "mesh %s has no rank %u: its last is %u", mesh->name,
                           rankset_next(&ranks, mesh->size), mesh->size - 1);
    if (result == 0)
        stop_ranks(mesh, &ranks, reason);
    rankset_clear(&ranks);
    return result;
}

static json_t *handle_stop(struct controller *controller, struct peer *peer, const json_t *request,
                           struct error *error)
{
    bool all = field_flag(request, "all");
    const char *reason = field_text(request, "reason");
    const char *ranks = field_text(request, "ranks");
    struct mesh *mesh = all ? controller->meshes : mesh_of_request(controller, request, error);

    if (!all && mesh && mesh->passive)
        error_set(error, "mesh %s only records statuses: use scancel, or start it with --mesh",
                  mesh->name);
    if (!all && (!mesh || mesh->passive || (*ranks && stop_some(mesh, ranks, reason, error) < 0)))
        return NULL;

    json_t *stopped = json_array();

    for (; mesh; mesh = all ? mesh->next : NULL) {
        if (mesh->passive)
            continue;
        if (*ranks == '\0')
            stop_for_user(mesh, reason);
        json_array_append_new(stopped, json_string(mesh->name));
    }
    return json_pack("{so}", "stopped", stopped);
}

static void attempt_began(struct mesh *mesh)
{
    mesh->stops = json_array();
}

static void attempt_freed(struct mesh *mesh)
{
    json_decref(mesh->stops);
    mesh->stops = NULL;
}

const struct service stop_service = {
    .requests = (const struct request_handler[]){{"stop", handle_stop}, {0}},
    .attempt_began = attempt_began,
    .attempt_freed = attempt_freed,
    .node_joined = node_joined,
};
