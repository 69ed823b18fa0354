/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/contact.h"

#include <stdlib.h>
#include <string.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/wire/field.h"
#include "plugin/controller/finish.h"
#include "plugin/controller/judge.h"
#include "plugin/controller/peer.h"
#include "plugin/controller/work_queue.h"
#include "plugin/proto/board.h"
#include "plugin/slurm/step.h"

#define PROBES_MAX 16
#define NAMES_SHOWN 200

/* A node may be slow to start its ranks, so one that has never reported is given at least this. */
#define JOIN_TIMEOUT (5 * SECOND)
#define PROLOG_TIMEOUT (5 * MINUTE)
#define ARRIVALS_GAP (2 * SECOND) /* nobody is missed while others are still arriving */
#define ABSENCE_CAUSES                                                                             \
    "The plugin may be missing there or built for another Slurm, or a firewall may close its "     \
    "ports: see `smesh doctor`"

struct contact {
    struct event *timer;
    int64_t due;
    int64_t last_arrival;
    int64_t next_verdict; /* nodes that are lost together get one */
    const char *cause;
    int probes;
    bool told_of_untracked;
    bool told_of_room;
};

/* A question to Slurm: is the step alive on a node whose agent has hung up? */
struct probe {
    struct controller *controller;
    char token[MESH_TOKEN_SIZE];
    uint32_t step;
    char node[HOST_MAX];
    bool answered;
};

static int64_t lost_after(const struct mesh *mesh)
{
    return settings_number(&mesh->settings, SETTING_LOST);
}

static void mark_unknown(struct mesh *mesh, struct node *node, enum contact_state state)
{
    node->contact = state;
    mesh_mark(mesh, &node->ranks, &(struct rankvalue){.status = STATUS_UNKNOWN});
}

/* A list of nodes is cut between two names. */
static int shown_length(const struct text *names)
{
    const char *comma = names->length > NAMES_SHOWN ? memrchr(names->data, ',', NAMES_SHOWN) : NULL;

    return comma ? (int)(comma - names->data) : NAMES_SHOWN;
}

static void tell_of_untracked(struct mesh *mesh, const char *why)
{
    struct rankset ranks = {0};
    struct text names = {0};
    struct text subject = {0};

    if (!mesh->contact->told_of_untracked)
        mesh_gather(mesh, CONTACT_UNTRACKED, &names, &ranks);
    rankset_name(&ranks, 4, &subject);
    /* Where there was no room, the user knows the cause already. */
    if (ranks.count > 0 && !mesh->contact->told_of_room)
        mesh_warn(mesh, "%s %s Unknown: no agent reports from %.*s%s. %s", text_string(&subject),
                  rankset_size(&ranks) == 1 ? "is" : "are", shown_length(&names),
                  text_string(&names), names.length > NAMES_SHOWN ? " and others" : "", why);
    mesh->contact->told_of_untracked |= ranks.count > 0;
    rankset_clear(&ranks);
    text_clear(&names);
    text_clear(&subject);
    finish_review(mesh);
}

/* While no node at all has reported, the job's Prolog may still be running. */
static void give_up_on_absentees(struct mesh *mesh, bool last)
{
    bool any_joined = false;

    for (struct node *node = mesh->nodes; node < mesh->nodes + mesh->node_count; node++) {
        if (!node->joined && node->contact == CONTACT_GOOD)
            mark_unknown(mesh, node, CONTACT_UNTRACKED);
        any_joined = any_joined || node->joined;
    }
    if (last)
        tell_of_untracked(mesh, "The tasks may have failed to launch. " ABSENCE_CAUSES);
    else if (any_joined || mesh_age(mesh) > PROLOG_TIMEOUT)
        tell_of_untracked(mesh, "The Prolog may be slow. " ABSENCE_CAUSES);
}

static void run_probe(void *arg)
{
    struct probe *probe = arg;

    probe->answered = step_answers(probe->controller->job.identity.job, probe->step, probe->node);
}

static void end_probe(void *arg)
{
    struct probe *probe = arg;
    struct mesh *mesh = mesh_find_token(probe->controller, probe->token);
    struct node *node =
        mesh && mesh->step == probe->step ? mesh_find_node(mesh, probe->node) : NULL;

    if (node)
        mesh->contact->probes--;
    if (node && probe->answered && !node->agent && node->contact != CONTACT_LOST && !mesh->ended) {
        node->contact = CONTACT_UNTRACKED;
        node->last_heard = clock_steady();
        tell_of_untracked(mesh, "Slurm says that the step runs on");
    }
    free(probe);
}

static void begin_probe(struct mesh *mesh, struct node *node)
{
    struct probe *probe = mesh->contact->probes < PROBES_MAX ? malloc(sizeof(*probe)) : NULL;

    if (!probe)
        return;
    *probe = (struct probe){.controller = mesh->controller, .step = mesh->step};
    memcpy(probe->token, mesh->token, sizeof(probe->token));
    snprintf(probe->node, sizeof(probe->node), "%s", node->name);
    node->probed = clock_steady();
    if (work_queue_add(mesh->controller->slurm, run_probe, end_probe, probe) == 0)
        mesh->contact->probes++;
    else
        free(probe);
}

static void declare_lost(struct mesh *mesh, struct node *node, const char *cause, int64_t gather)
{
    struct contact *contact = mesh->contact;

    node->contact = CONTACT_LOST;
    mesh_mark(mesh, &node->ranks,
              &(struct rankvalue){STATUS_TIMEOUT, cause, cause ? 0 : lost_after(mesh)});
    if (!contact->next_verdict) {
        contact->next_verdict = clock_steady() + gather;
        contact->cause = cause;
    }
}

static void pronounce(struct mesh *mesh)
{
    enum policy_index policy = settings_number(&mesh->settings, SETTING_ON_FAILURE);
    struct rankset ranks = {0};
    struct text names = {0};
    char silence[64];

    snprintf(silence, sizeof(silence), "silent for %s", duration_format(lost_after(mesh)).text);
    mesh_gather(mesh, CONTACT_LOST, &names, &ranks);
    mesh->contact->next_verdict = 0;
    /* Agents that are cut off have stopped their ranks if either policy is `restart`. */
    if (settings_restart(&mesh->settings))
        policy = POLICY_RESTART;
    if (ranks.count > 0)
        judge_pronounce(
            mesh,
            verdict_node_loss(&ranks, text_string(&names),
                              mesh->contact->cause ? mesh->contact->cause : silence,
                              mesh_age(mesh) - (mesh->contact->cause ? 0 : lost_after(mesh))),
            policy);
    finish_review(mesh);
    finish_tell_launcher(mesh);
    rankset_clear(&ranks);
    text_clear(&names);
}

void contact_conclude(struct mesh *mesh)
{
    if (mesh->contact->next_verdict)
        pronounce(mesh);
    give_up_on_absentees(mesh, true);
}

bool contact_admit(struct mesh *mesh, struct node *node)
{
    int most;

    if (peer_has_room(mesh->controller, &most)) {
        if (!node->joined)
            mesh->contact->last_arrival = clock_steady();
        return true;
    }
    if (node->contact == CONTACT_GOOD || node->contact == CONTACT_SILENT) {
        mark_unknown(mesh, node, CONTACT_UNTRACKED);
        finish_review(mesh);
    }
    if (!mesh->contact->told_of_room)
        mesh_warn(mesh,
                  "the job's controller has descriptors for only %d nodes, and the others run "
                  "untracked: raise `ulimit -Hn` where it runs",
                  most);
    mesh->contact->told_of_room = true;
    return false;
}

bool contact_heard(struct mesh *mesh, struct node *node)
{
    bool was_lost = node->contact == CONTACT_LOST;

    if (node->gave_up || (was_lost && mesh->abort))
        return false;
    if (node->contact == CONTACT_GOOD)
        return true;
    node->contact = CONTACT_GOOD;
    peer_send(node->agent, json_pack("{ss}", "type", "resend"));
    for (uint32_t i = 0; was_lost && i < mesh->node_count; i++)
        was_lost = mesh->nodes[i].contact != CONTACT_LOST;
    if (was_lost)
        judge_withdraw(mesh, "node-loss", "all nodes are in contact again");
    return true;
}

/* A node that dies while it is suspended never says that it has been resumed. The others do. */
static bool any_runs(const struct mesh *mesh)
{
    for (const struct node *node = mesh->nodes; node < mesh->nodes + mesh->node_count; node++) {
        if (node->agent && !node->done && !node->paused && node->contact == CONTACT_GOOD)
            return true;
    }
    return false;
}

static void watch_node(struct mesh *mesh, struct node *node, int64_t now, int64_t lost,
                       bool suspended)
{
    if (node->agent && peer_last_heard(node->agent) > node->last_heard) {
        node->last_heard = peer_last_heard(node->agent);
        contact_heard(mesh, node);
    }
    if (suspended && node->paused)
        node->last_heard = now;

    int64_t silence = now - node->last_heard;

    if (silence < lost / 3 || node->contact == CONTACT_LOST)
        return;
    if (node->contact == CONTACT_GOOD)
        mark_unknown(mesh, node, CONTACT_SILENT);
    /* Ranks that run without an agent end unseen, so Slurm's silence about them proves nothing. */
    if (node->contact == CONTACT_UNTRACKED)
        return;
    if (!node->agent && node->probed < node->last_heard)
        begin_probe(mesh, node);
    if (silence >= lost)
        declare_lost(mesh, node, NULL, board_heartbeat(lost));
}

static bool any_is_silent(const struct mesh *mesh)
{
    for (uint32_t i = 0; i < mesh->node_count; i++) {
        if (mesh->nodes[i].contact == CONTACT_SILENT)
            return true;
    }
    return false;
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct mesh *mesh = arg;
    struct contact *contact = mesh->contact;
    int64_t lost = lost_after(mesh);
    int64_t period = lost / 16 < SECOND ? lost / 16 : SECOND;
    int64_t now = clock_steady();
    int64_t late = now - contact->due; /* time in which we could not have heard anything */
    bool suspended = !any_runs(mesh);
    bool absentees = false;

    if (mesh->ended)
        return;
    contact->due = now + period;
    timer_arm(contact->timer, period);
    for (struct node *node = mesh->nodes; node < mesh->nodes + mesh->node_count; node++) {
        if (late > period && node->contact == CONTACT_GOOD)
            node->last_heard = now;
        else if (late > period)
            node->last_heard += late;
        if (node->joined && !node->done)
            watch_node(mesh, node, now, lost, suspended);
        absentees = absentees || !node->joined;
    }
    if (absentees && !contact->told_of_untracked && now - contact->last_arrival > ARRIVALS_GAP &&
        mesh_age(mesh) > (lost / 3 > JOIN_TIMEOUT ? lost / 3 : JOIN_TIMEOUT))
        give_up_on_absentees(mesh, false);
    if (contact->next_verdict && (now >= contact->next_verdict || !any_is_silent(mesh)))
        pronounce(mesh);
}

static void take_orphaned(struct mesh *mesh, struct node *node, const json_t *report)
{
    if (node->gave_up || mesh->ended)
        return;
    node->gave_up = true;
    declare_lost(mesh, node, "its slurmstepd died", 0);
    pronounce(mesh);
}

static void take_fenced(struct mesh *mesh, struct node *node, const json_t *report)
{
    if (node->contact == CONTACT_LOST || mesh->ended)
        return;
    node->gave_up = true;
    declare_lost(mesh, node, "cut off for too long", board_heartbeat(lost_after(mesh)));
}

static void take_paused(struct mesh *mesh, struct node *node, const json_t *report)
{
    node->paused = field_flag(report, "paused");
    SERVICES_CALL(node_changed, mesh, node);
}

static void node_joined(struct mesh *mesh, struct node *node)
{
    node->last_heard = clock_steady();
    contact_heard(mesh, node);
}

static void attempt_began(struct mesh *mesh)
{
    mesh->contact = must(calloc(1, sizeof(*mesh->contact)));
    mesh->contact->timer = must(evtimer_new(mesh->controller->base, on_timer, mesh));
    mesh->contact->due = clock_steady();
    timer_arm(mesh->contact->timer, 0);
}

static void attempt_freed(struct mesh *mesh)
{
    timer_free(mesh->contact->timer);
    free(mesh->contact);
    mesh->contact = NULL;
}

const struct service contact_service = {
    .reports =
        (const struct report_handler[]){
            {"orphaned", take_orphaned}, {"fenced", take_fenced}, {"paused", take_paused}, {0}},
    .attempt_began = attempt_began,
    .attempt_freed = attempt_freed,
    .node_joined = node_joined,
};
