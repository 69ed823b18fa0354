/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Completes the rounds of libsmesh's collectives: one offer from each node, and one result to each.
 * None of this is stored. Every agent says on joining which round it saw last, and repeats its
 * offer; see common/wire/collective.h. */
#include <inttypes.h>

#include "common/os/clock.h"
#include "common/text/sanitize.h"
#include "common/wire/collective.h"
#include "plugin/controller/attempt.h"
#include "plugin/controller/peer.h"

#define UNTRACKED_TIMEOUT 4 /* times --mesh-lost */
#define BROKEN_SIZE 400     /* leaves room in a reply to a rank */

struct collectives {
    struct collective last;
    struct error broken; /* why no more rounds can be completed */
    bool used;           /* some rank has asked; until then nothing is sent */
    bool aborted;
    uint32_t heard_count;
    uint32_t offer_count;
    int64_t least;
    struct node_offer {
        bool heard;
        int64_t offered; /* the last round for which it has made an offer */
    } nodes[];           /* by node */
};

static json_t *state_of(const struct mesh *mesh)
{
    const struct collectives *collectives = mesh->services.collectives;

    return MESSAGE_PACK(collective_state, .number = collectives->last.number,
                        .minimum = collectives->last.minimum,
                        .synced = collectives->heard_count == mesh->node_count,
                        .aborted = collectives->aborted, .broken = collectives->broken.text);
}

/* A node that a new controller has not heard yet may know that the open round was completed. */
static bool has_synced(const struct mesh *mesh, uint32_t node)
{
    return mesh->services.collectives->nodes[node].heard || mesh->nodes[node].done;
}

static bool find_ended(const struct mesh *mesh, enum status status, struct error *why)
{
    struct rankrun run;

    if (rankmap_count(mesh->statuses, status) == 0)
        return false;
    for (uint32_t rank = 0; rankmap_next_run(mesh->statuses, rank, &run); rank = run.last + 1) {
        for (rank = run.first; run.value.status == status && rank <= run.last; rank++) {
            if (has_synced(mesh, mesh->ranks[rank].node))
                return error_set(why, COLLECTIVE_BROKEN_BY "%" PRIu32 "%s", rank,
                                 status == STATUS_FAILED ? " has failed" : COLLECTIVE_RANK_ENDED);
        }
    }
    return false;
}

/* A node without an agent may only be slow to start its ranks, so its timeout is longer. */
static bool find_absent(const struct mesh *mesh, struct error *why)
{
    int64_t timeout = UNTRACKED_TIMEOUT * settings_number(&mesh->settings, SETTING_LOST);

    /* This runs after every report, so the counts are checked before every node is. */
    if (mesh_live_count(mesh) == mesh->size && !rankmap_count(mesh->statuses, STATUS_UNKNOWN) &&
        !rankmap_count(mesh->statuses, STATUS_TIMEOUT))
        return false;
    MESH_EACH_NODE(mesh, node) {
        if (node->liveness == NODE_LOST)
            return error_set(why, COLLECTIVE_BROKEN ": node %s is lost", SANITIZED(node->name, 64));
        if (node->liveness == NODE_UNTRACKED &&
            (node->joined ? clock_steady() - node->last_heard : mesh_age(mesh)) > timeout)
            return error_set(why,
                             COLLECTIVE_BROKEN ": node %s runs no mesh agent: see `smesh doctor`",
                             SANITIZED(node->name, 64));
    }
    return false;
}

/* Returns whether it has only now become clear that no more rounds can be completed. Ranks that
 * have only been told to stop can still complete one, to save a checkpoint. */
static bool check_broken(struct mesh *mesh)
{
    struct error *broken = &mesh->services.collectives->broken;

    if (!mesh->services.collectives->used || broken->text[0])
        return false;
    if (mesh->abort.by == ABORT_BY_RANK)
        return error_set(broken, COLLECTIVE_BROKEN ": %s",
                         SANITIZED(mesh->abort.reason, BROKEN_SIZE));
    return find_ended(mesh, STATUS_FAILED, broken) || find_ended(mesh, STATUS_STOPPED, broken) ||
           find_absent(mesh, broken);
}

static bool adopt(struct collectives *collectives, struct collective round)
{
    if (round.number <= collectives->last.number || round.number == INT64_MAX)
        return false;
    collectives->last = round;
    collectives->offer_count = 0;
    return true;
}

/* Returns whether the offer completes the round. */
static bool take_offer(struct mesh *mesh, struct node_offer *offer_of_node, int64_t offer)
{
    struct collectives *collectives = mesh->services.collectives;
    int64_t open = collectives->last.number + 1;

    if (offer_of_node->offered == open || collectives->broken.text[0])
        return false;
    offer_of_node->offered = open;
    if (collectives->offer_count++ == 0 || offer < collectives->least)
        collectives->least = offer;
    return collectives->offer_count == mesh->node_count &&
           adopt(collectives, (struct collective){open, collectives->least});
}

static void on_offer(struct mesh *mesh, struct node *node, const union message *message)
{
    const struct msg_collective_offer *report = &message->collective_offer;
    struct collectives *collectives = mesh->services.collectives;
    struct node_offer *offer_of_node = &collectives->nodes[node - mesh->nodes];
    struct collective known = {report->number, report->minimum};
    bool changed = adopt(collectives, known);
    bool behind = known.number < collectives->last.number;

    collectives->used |= report->asks || report->offer.given || known.number > 0;
    if (!offer_of_node->heard) {
        offer_of_node->heard = true;
        changed |= ++collectives->heard_count == mesh->node_count;
    }
    if (report->offer.given && !behind)
        changed |= take_offer(mesh, offer_of_node, report->offer.value);
    if (*report->broken && !collectives->broken.text[0]) {
        sanitize_string(collectives->broken.text, BROKEN_SIZE, report->broken);
        changed = true;
    }
    if (report->asks)
        changed |= check_broken(mesh);
    if (changed && collectives->used)
        mesh_broadcast(mesh, state_of(mesh));
    else if (node->agent && (report->asks || behind || collectives->broken.text[0]))
        peer_send(node->agent, state_of(mesh));
}

/* A rank that aborts because another has crashed must not replace the abort by the verdict, which
 * names the culprit and may be followed by a restart. */
static bool verdict_will_abort(const struct mesh *mesh)
{
    return settings_policy(&mesh->settings, SETTING_ON_FAILURE)->aborts &&
           rankmap_lowest_failed(mesh->statuses) != RANK_NONE;
}

static void on_abort(struct mesh *mesh, struct node *node, const union message *message)
{
    const struct msg_rank_abort *report = &message->rank_abort;
    struct error reason;

    error_set(&reason, "rank %" PRId64 " aborted: %s", report->rank,
              SANITIZED(report->text, sizeof(reason.text)));
    if (!verdict_will_abort(mesh))
        attempt_abort(mesh, ABORT_BY_RANK, reason.text,
                      report->exit_code >= 1 && report->exit_code <= 255 ? (int)report->exit_code
                                                                         : 1);
    mesh->services.collectives->used = true;
    mesh->services.collectives->aborted = true;
    check_broken(mesh);
    mesh_broadcast(mesh, state_of(mesh));
}

static void mesh_changed(struct mesh *mesh)
{
    if (check_broken(mesh))
        mesh_broadcast(mesh, state_of(mesh));
}

static void attempt_began(struct mesh *mesh)
{
    mesh->services.collectives = attempt_alloc(
        mesh, sizeof(struct collectives) + mesh->node_count * sizeof(struct node_offer));
}

const struct service collectives_service = {
    .reports = (const struct report_handler[]){{&msg_collective_offer, on_offer},
                                               {&msg_rank_abort, on_abort},
                                               {0}},
    .attempt_began = attempt_began,
    .mesh_changed = mesh_changed,
};
