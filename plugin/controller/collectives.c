/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Completes libsmesh's rounds: one offer from each node, and one result to each. None of this is
 * stored. Every agent says on joining which round it saw last, and repeats its offer; see
 * common/wire/collective.h. */
#include <inttypes.h>
#include <stdlib.h>

#include "common/os/clock.h"
#include "common/text/sanitize.h"
#include "common/wire/collective.h"
#include "common/wire/field.h"
#include "plugin/controller/mesh.h"
#include "plugin/controller/peer.h"
#include "plugin/controller/stop.h"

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
    struct seat {
        bool heard;
        int64_t offered; /* the last round for which it has made an offer */
    } seats[];           /* by node */
};

static json_t *state_of(const struct mesh *mesh)
{
    const struct collectives *collectives = mesh->collectives;

    return json_pack("{ss sI sI sb sb ss}", "type", "round", "number",
                     (json_int_t)collectives->last.number, "minimum",
                     (json_int_t)collectives->last.minimum, "synced",
                     collectives->heard_count == mesh->node_count, "aborted", collectives->aborted,
                     "broken", collectives->broken.text);
}

/* A node that a new controller has not heard yet may know that the open round was completed. */
static bool has_had_its_say(const struct mesh *mesh, uint32_t node)
{
    return mesh->collectives->seats[node].heard || mesh->nodes[node].done;
}

/* blame.c reads this sentence again, in the last words of the ranks that die of it. */
static bool find_ended(const struct mesh *mesh, enum status status, struct error *obstacle)
{
    struct rankrun run;

    if (rankmap_count(mesh->statuses, status) == 0)
        return false;
    for (uint32_t rank = 0; rankmap_next_run(mesh->statuses, rank, &run); rank = run.last + 1) {
        for (rank = run.first; run.value.status == status && rank <= run.last; rank++) {
            if (has_had_its_say(mesh, mesh->ranks[rank].node))
                return error_set(obstacle, COLLECTIVE_BROKEN ": rank %" PRIu32 " has %s", rank,
                                 status == STATUS_FAILED ? "failed" : "ended");
        }
    }
    return false;
}

/* A node without an agent may only be slow to start its ranks, so it gets longer than a lost one.
 */
static bool find_absent(const struct mesh *mesh, struct error *obstacle)
{
    int64_t timeout = UNTRACKED_TIMEOUT * settings_number(&mesh->settings, SETTING_LOST);

    /* This is asked after every report, and the counts spare it a look at every node. */
    if (mesh_live_count(mesh) == mesh->size && !rankmap_count(mesh->statuses, STATUS_UNKNOWN) &&
        !rankmap_count(mesh->statuses, STATUS_TIMEOUT))
        return false;
    for (const struct node *node = mesh->nodes; node < mesh->nodes + mesh->node_count; node++) {
        if (node->contact == CONTACT_LOST)
            return error_set(obstacle, COLLECTIVE_BROKEN ": node %s is lost",
                             SANITIZED(node->name, 64));
        if (node->contact == CONTACT_UNTRACKED &&
            (node->joined ? clock_steady() - node->last_heard : mesh_age(mesh)) > timeout)
            return error_set(obstacle,
                             COLLECTIVE_BROKEN ": node %s runs no mesh agent: see `smesh doctor`",
                             SANITIZED(node->name, 64));
    }
    return false;
}

/* Returns whether it has only now become clear that no more rounds can be completed. Ranks that are
 * merely told to stop can still meet, to save what they have. */
static bool breaks(struct mesh *mesh)
{
    struct error *broken = &mesh->collectives->broken;

    if (!mesh->collectives->used || broken->text[0])
        return false;
    if (field_is(mesh->abort, "by", "rank"))
        return error_set(broken, COLLECTIVE_BROKEN ": %s",
                         SANITIZED(field_text(mesh->abort, "reason"), BROKEN_SIZE));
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
static bool take_offer(struct mesh *mesh, struct seat *seat, int64_t offer)
{
    struct collectives *collectives = mesh->collectives;
    int64_t open = collectives->last.number + 1;

    if (seat->offered == open || collectives->broken.text[0])
        return false;
    seat->offered = open;
    if (collectives->offer_count++ == 0 || offer < collectives->least)
        collectives->least = offer;
    return collectives->offer_count == mesh->node_count &&
           adopt(collectives, (struct collective){open, collectives->least});
}

static void on_round(struct mesh *mesh, struct node *node, const json_t *report)
{
    struct collectives *collectives = mesh->collectives;
    struct seat *seat = &collectives->seats[node - mesh->nodes];
    struct collective known = {field_number(report, "number"), field_number(report, "minimum")};
    bool offers = json_object_get(report, "offer");
    bool asks = field_flag(report, "asks");
    bool news = adopt(collectives, known);
    bool behind = known.number < collectives->last.number;

    collectives->used |= asks || offers || known.number > 0;
    if (!seat->heard) {
        seat->heard = true;
        news |= ++collectives->heard_count == mesh->node_count;
    }
    if (offers && !behind)
        news |= take_offer(mesh, seat, field_number(report, "offer"));
    if (*field_text(report, "broken") && !collectives->broken.text[0]) {
        sanitize_string(collectives->broken.text, BROKEN_SIZE, field_text(report, "broken"));
        news = true;
    }
    if (asks)
        news |= breaks(mesh);
    if (news && collectives->used)
        mesh_broadcast(mesh, state_of(mesh));
    else if (node->agent && (asks || behind || collectives->broken.text[0]))
        peer_send(node->agent, state_of(mesh));
}

/* A rank that gives up because another has crashed must not stand in for the verdict, which names
 * the culprit and may be followed by a restart. */
static bool verdict_will_abort(const struct mesh *mesh)
{
    int64_t policy = settings_number(&mesh->settings, SETTING_ON_FAILURE);

    return (policy == POLICY_ABORT || policy == POLICY_RESTART) &&
           (rankmap_lowest_failed(mesh->statuses) != RANK_NONE);
}

static void on_abort(struct mesh *mesh, struct node *node, const json_t *report)
{
    int64_t exit_code = field_number(report, "exit_code");
    struct error reason;

    error_set(&reason, "rank %" PRId64 " aborted: %s", field_number(report, "rank"),
              SANITIZED(field_text(report, "text"), sizeof(reason.text)));
    if (!verdict_will_abort(mesh))
        stop_abort(mesh, "rank", reason.text,
                   exit_code >= 1 && exit_code <= 255 ? (int)exit_code : 1);
    mesh->collectives->used = true;
    mesh->collectives->aborted = true;
    breaks(mesh);
    mesh_broadcast(mesh, state_of(mesh));
}

static void on_change(struct mesh *mesh)
{
    if (mesh->collectives && breaks(mesh))
        mesh_broadcast(mesh, state_of(mesh));
}

static void end(struct mesh *mesh)
{
    free(mesh->collectives);
    mesh->collectives = NULL;
}

static void begin(struct mesh *mesh)
{
    mesh->collectives =
        must(calloc(1, sizeof(struct collectives) + mesh->node_count * sizeof(struct seat)));
}

const struct service collectives_service = {
    .reports = (const struct report_handler[]){{"round", on_round}, {"rank_abort", on_abort}, {0}},
    .attempt_began = begin,
    .mesh_changed = on_change,
    .attempt_freed = end,
};
