/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/stop.h"

#include <signal.h>
#include <utlist.h>

#include "common/os/wait_status.h"
#include "common/text/sanitize.h"
#include "plugin/controller/attempt.h"
#include "plugin/controller/peer.h"

/* Ranks that save and exit 0 have not finished their work. */
#define EXIT_STOPPED EXIT_SIGNALED(SIGTERM)

/* An order to stop some ranks, which is kept for agents that connect later. */
struct partial_stop {
    struct partial_stop *next;
    struct rankset ranks;
    char reason[ABORT_REASON_SIZE];
};

/* Has the node's share of `ranks`, or all its ranks for NULL, signalled and later killed. */
static void stop_on_node(struct node *node, const struct rankset *ranks, const char *reason)
{
    struct rankset own = {0};
    struct text text = {0};

    for (uint32_t r = rankset_next(&node->ranks, 0); r != RANK_NONE;
         r = rankset_next(&node->ranks, r + 1)) {
        if (!ranks || rankset_has(ranks, r))
            rankset_add(&own, r, r);
    }
    rankset_format(&own, &text);
    if (node->agent && own.count > 0)
        peer_send(node->agent,
                  MESSAGE_PACK(stop_ranks, .ranks = text_string(&text), .reason = reason));
    rankset_clear(&own);
    text_clear(&text);
}

static void stop_everywhere(struct mesh *mesh, const struct rankset *ranks, const char *reason)
{
    MESH_EACH_NODE(mesh, node)
        stop_on_node(node, ranks, reason);
}

static void attempt_aborted(struct mesh *mesh)
{
    if (attempt_was_stopped(mesh))
        stop_everywhere(mesh, NULL, mesh->abort.reason);
}

/* Repeats the orders that were given before the agent started, or while it was disconnected. */
static void node_joined(struct mesh *mesh, struct node *node)
{
    for (const struct partial_stop *stop = mesh->services.stops; stop; stop = stop->next)
        stop_on_node(node, &stop->ranks, stop->reason);
    if (attempt_was_stopped(mesh))
        stop_on_node(node, NULL, mesh->abort.reason);
}

void stop_ranks(struct mesh *mesh, const struct rankset *ranks, const char *reason)
{
    struct partial_stop *stop = attempt_alloc(mesh, sizeof(*stop));

    rankset_add_set(&stop->ranks, ranks);
    sanitize_string(stop->reason, sizeof(stop->reason), reason);
    LL_APPEND(mesh->services.stops, stop);
    stop_everywhere(mesh, ranks, stop->reason);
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

static void stop_all(struct mesh *mesh, const char *reason)
{
    /* Ranks may have survived Slurm's signal. */
    if (mesh->abort.by == ABORT_BY_SLURM)
        stop_everywhere(mesh, NULL, SANITIZED(reason, ABORT_REASON_SIZE));
    attempt_abort(mesh, ABORT_BY_USER, reason, EXIT_STOPPED);
}

static json_t *handle_stop(struct controller *controller, struct peer *peer,
                           const union message *message, struct error *error)
{
    const struct msg_stop *request = &message->stop;
    bool some = request->ranks && *request->ranks;
    struct mesh *mesh = controller->meshes;

    if (!request->all) {
        mesh = mesh_choose(controller, request->name, error);
        if (mesh && mesh->passive)
            error_set(error, "mesh %s only records statuses: use scancel, or start it with --mesh",
                      mesh->name);
        if (!mesh || mesh->passive ||
            (some && stop_some(mesh, request->ranks, request->reason, error) < 0))
            return NULL;
    }

    json_t *stopped = json_array();

    for (; mesh; mesh = request->all ? mesh->next : NULL) {
        if (mesh->passive)
            continue;
        if (!some)
            stop_all(mesh, request->reason);
        json_array_append_new(stopped, json_string(mesh->name));
    }
    return MESSAGE_PACK(stopped, .stopped = stopped);
}

static void attempt_freed(struct mesh *mesh)
{
    for (struct partial_stop *stop = mesh->services.stops; stop; stop = stop->next)
        rankset_clear(&stop->ranks);
}

const struct service stop_service = {
    .requests = (const struct request_handler[]){{&msg_stop, handle_stop}, {0}},
    .attempt_aborted = attempt_aborted,
    .attempt_freed = attempt_freed,
    .node_joined = node_joined,
};
