/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/reports.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/verdict/last_words.h"
#include "common/wire/field.h"
#include "plugin/controller/contact.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/judge.h"
#include "plugin/controller/peer.h"

/* Two steady clocks drift apart by no more than one part in this many. */
#define DRIFT 10000

/* A rank that is killed together with its agent may have met Slurm's SIGKILL, or the kernel's or a
 * user's. Slurm's goes to every node and leaves no survivor, so such ends wait this long for more.
 */
#define DOUBT_TIME SECOND

/* A node whose agent has hung up may be slow to start the one that tells of the same. */
#define DOUBT_EXTENSIONS_MAX 5

struct reports {
    int64_t killed;       /* when Slurm's SIGKILL met a mesh that a verdict was stopping, or 0 */
    int64_t last_own_end; /* of the ranks that aborted, or that ended in any other way */
    json_t *doubtful;     /* their entries */
    bool by_slurm;        /* there is no doubt any more */
    int extensions;
    struct event *timer;
    int signal;        /* the last that an agent got from Slurm */
    int64_t signalled; /* and when, on the wall clock */
};

static json_t *clock_order(const char *type, const json_t *asked)
{
    return json_pack("{ss sI sI}", "type", type, "sent", (json_int_t)field_number(asked, "sent"),
                     "clock", (json_int_t)clock_steady());
}

static json_t *handle_hello(struct controller *controller, struct peer *peer, const json_t *request,
                            struct error *error)
{
    struct mesh *mesh = mesh_find_token(controller, field_text(request, "token"));
    int64_t attempt = field_number(request, "attempt");
    struct node *node =
        mesh && mesh->attempt == attempt ? mesh_find_node(mesh, field_text(request, "node")) : NULL;
    struct text settings = {0};

    if (!node || (mesh->ended && !node->done)) {
        peer_send(peer, json_pack("{ss sb}", "type", "stranger", "replaced",
                                  mesh && (mesh->attempt > attempt || mesh->abort)));
        return REPLY_LATER;
    }
    if (node->agent)
        peer_bind(node->agent, NULL, NULL);
    if (!contact_admit(mesh, node)) {
        peer_send(peer, json_pack("{ss}", "type", "stranger"));
        peer_bind(peer, NULL, NULL);
        return REPLY_LATER;
    }
    peer_bind(peer, mesh, node);
    if (node->joined && json_array_size(mesh->reports->doubtful) > 0)
        timer_arm(mesh->reports->timer, DOUBT_TIME);
    node->joined = true;
    node->paused = false;
    settings_encode(&mesh->settings, &settings);

    json_t *welcome = clock_order("welcome", request);

    json_object_set_new(welcome, "epoch", json_integer(controller->epoch));
    json_object_set_new(welcome, "settings", json_string(text_string(&settings)));
    text_clear(&settings);
    peer_send(peer, welcome);
    SERVICES_CALL(node_joined, mesh, node);
    return REPLY_LATER;
}

static void take_clock(struct mesh *mesh, struct node *node, const json_t *report)
{
    peer_send(node->agent, clock_order("clock", report));
}

static int64_t clock_error(const struct node *node)
{
    return node->clock_error + (clock_steady() - node->clock_read) / DRIFT;
}

static void take_offset(struct mesh *mesh, struct node *node, const json_t *report)
{
    if (node->clock_read && field_number(report, "error") > clock_error(node))
        return;
    node->clock_offset = field_number(report, "offset");
    node->clock_error = field_number(report, "error");
    node->clock_read = clock_steady();
}

static int64_t wall_time(const struct node *node, int64_t agent_time)
{
    return agent_time ? agent_time + node->clock_offset - clock_steady() + clock_wall() : 0;
}

static void take_signalled(struct mesh *mesh, struct node *node, const json_t *report)
{
    mesh->reports->signal = (int)field_number(report, "signal");
    mesh->reports->signalled = wall_time(node, field_number(report, "time"));
    if (mesh->reports->signal == SIGINT)
        judge_interrupt(mesh);
}

/* The signal from Slurm that ended the rank, or 0. The agent that heard it may have been killed. */
static int cancel_signal(const struct mesh *mesh, uint32_t rank, const json_t *entry)
{
    if (field_flag(entry, "with_agent") &&
        llabs(mesh->ranks[rank].ended - mesh->reports->signalled) < SECOND)
        return mesh->reports->signal;
    return (int)field_number(entry, "cancelled");
}

/* Adds to `reason` why the rank was ended on purpose, if it was. An agent that was started again
 * has forgotten that it signalled the rank, but the status still shows it. */
static void find_reason(const struct mesh *mesh, uint32_t rank, const json_t *entry, int cancelled,
                        struct text *reason)
{
    struct rankvalue value = {0};

    rankmap_get(mesh->statuses, rank, &value);
    if (*field_text(entry, "stopped"))
        text_add(reason, "%s", field_text(entry, "stopped"));
    else if (value.status == STATUS_STOPPING && value.message)
        text_add(reason, "%s", value.message);
    else if (cancelled)
        text_add(reason, "ended by Slurm, with signal %d", cancelled);
}

static bool called_abort(const struct death *death)
{
    struct last_words words;

    last_words_read(death->tail, &words);
    return words.kind == WORDS_ABORT;
}

static void note_kill(struct mesh *mesh, const struct death *death, bool by_slurm)
{
    struct reports *reports = mesh->reports;

    if (!by_slurm || death->out_of_memory || called_abort(death))
        reports->last_own_end = MAX(reports->last_own_end, death->time);
    else if (field_is(mesh->abort, "by", "verdict"))
        reports->killed = death->time;
}

static void take_end(struct mesh *mesh, uint32_t number, const json_t *entry,
                     struct rankmap *changes)
{
    struct rank *rank = &mesh->ranks[number];
    const struct node *node = &mesh->nodes[rank->node];
    struct text message = {0};

    rank->ended = wall_time(node, field_number(entry, "ended"));
    rank->wait_status = (int)field_number(entry, "wait_status");
    rank->task_ended = field_flag(entry, "task_ended");
    rank->judged = true;

    int cancelled = cancel_signal(mesh, number, entry);

    find_reason(mesh, number, entry, cancelled, &message);

    struct death death = {
        .rank = number,
        .node = node->name,
        .time = rank->ended,
        .time_error = clock_error(node),
        .wait_status = rank->wait_status,
        .out_of_memory = field_flag(entry, "out_of_memory"),
        .on_purpose = message.length > 0,
        .tail = json_string_value(json_object_get(entry, "tail")),
        .alone = mesh->size == 1,
        .unheard = !json_object_get(entry, "tail") && mesh->size > 1,
    };

    note_kill(mesh, &death, cancelled == SIGKILL);
    if (cancelled)
        judge_cancel(mesh, cancelled);

    bool failed = mesh_status(mesh, number) != STATUS_STOPPED && judge_death(mesh, &death);

    if (failed) {
        text_clear(&message);
        death_describe(&death, &message);
    }
    rankmap_set(changes, number, number,
                &(struct rankvalue){failed ? STATUS_FAILED : STATUS_STOPPED, message.data, 0},
                NULL);
    text_clear(&message);
}

static void settle_doubts(struct mesh *mesh, bool by_slurm)
{
    struct rankmap *changes = must(rankmap_create());
    json_t *entry;
    size_t i;

    json_array_foreach(mesh->reports->doubtful, i, entry) {
        if (!by_slurm)
            json_object_del(entry, "cancelled");
        take_end(mesh, (uint32_t)field_number(entry, "rank"), entry, changes);
    }
    json_array_clear(mesh->reports->doubtful);
    mesh->reports->extensions = 0;
    event_del(mesh->reports->timer);
    mesh_apply(mesh, changes);
    rankmap_destroy(changes);
}

static void take_entry(struct mesh *mesh, uint32_t number, const json_t *entry,
                       struct rankmap *changes)
{
    struct rank *rank = &mesh->ranks[number];
    const char *progress = json_string_value(json_object_get(entry, "progress"));
    int64_t status = field_number(entry, "status");

    if (field_number(entry, "incarnation") > rank->incarnation) {
        /* Slurm's SIGKILL would have left nothing to start the rank again. */
        if (json_array_size(mesh->reports->doubtful) > 0)
            settle_doubts(mesh, false);
        mesh_revive(mesh, number, (uint32_t)field_number(entry, "incarnation"));
    }
    if (field_number(entry, "incarnation") < rank->incarnation || rank->judged)
        return;
    rank->pid = (pid_t)field_number(entry, "pid");
    if (!rank->started)
        rank->started = wall_time(&mesh->nodes[rank->node], field_number(entry, "started"));
    if (progress) {
        free(rank->progress);
        rank->progress = strdup(progress);
    }
    if (field_number(entry, "cancelled") == SIGKILL && !mesh->abort) {
        rank->judged = true;
        json_array_append(mesh->reports->doubtful, (json_t *)entry);
        timer_arm_once(mesh->reports->timer, DOUBT_TIME);
    } else if (json_object_get(entry, "ended")) {
        take_end(mesh, number, entry, changes);
    } else if (status > STATUS_NOT_EXIST && status < STATUS_COUNT) {
        const char *key = status == STATUS_TIMEOUT ? "overdue" : "stopped";

        rankmap_set(changes, number, number,
                    &(struct rankvalue){status, json_string_value(json_object_get(entry, key)),
                                        field_number(entry, "after")},
                    NULL);
    }
}

static bool any_agent_is_away(const struct mesh *mesh)
{
    for (const struct node *node = mesh->nodes; node < mesh->nodes + mesh->node_count; node++) {
        if (node->joined && !node->done && !node->agent)
            return true;
    }
    return false;
}

static void on_doubt(evutil_socket_t fd, short what, void *arg)
{
    struct mesh *mesh = arg;

    if (any_agent_is_away(mesh) && mesh->reports->extensions++ < DOUBT_EXTENSIONS_MAX)
        timer_arm(mesh->reports->timer, DOUBT_TIME);
    else
        settle_doubts(mesh, false);
}

static void weigh_doubts(struct mesh *mesh)
{
    const json_t *doubtful = mesh->reports->doubtful;
    size_t count = json_array_size(doubtful);

    if (count == 0)
        return;

    const struct rank *first = &mesh->ranks[field_number(json_array_get(doubtful, 0), "rank")];
    const struct rank *last =
        &mesh->ranks[field_number(json_array_get(doubtful, count - 1), "rank")];

    if (count >= mesh_live_count(mesh) || first->node != last->node || mesh->reports->by_slurm) {
        mesh->reports->by_slurm = true;
        settle_doubts(mesh, true);
    }
}

void reports_conclude(struct mesh *mesh)
{
    settle_doubts(mesh, true);

    int64_t quiet = mesh->reports->killed - MAX(mesh->reports->last_own_end, mesh->started);

    /* By this the launcher tells scancel from a kill that a rank's end brought about. */
    if (quiet > 0)
        json_object_set_new(mesh->abort, "killed_after", field_from_seconds(quiet));
}

static void take_report(struct mesh *mesh, struct node *node, const json_t *report)
{
    struct rankmap *changes = must(rankmap_create());
    json_t *entry;
    size_t i;

    if (contact_heard(mesh, node) && !mesh->ended) {
        json_array_foreach(json_object_get(report, "ranks"), i, entry) {
            uint32_t number = (uint32_t)field_number(entry, "rank");

            if (rankset_has(&node->ranks, number))
                take_entry(mesh, number, entry, changes);
        }
        mesh_apply(mesh, changes);
        weigh_doubts(mesh);
    }
    rankmap_destroy(changes);
}

static void take_port_taken(struct mesh *mesh, struct node *node, const json_t *report)
{
    mesh_warn(
        mesh,
        "something on %s holds MASTER_PORT %d: if the ranks cannot meet, set another MASTER_PORT",
        node->name, (int)field_number(report, "port"));
}

static void take_revived(struct mesh *mesh, struct node *node, const json_t *report)
{
    if (!mesh->told_of_agent)
        mesh_warn(mesh, "the agent on %s died and was started again; the ranks run on", node->name);
    mesh->told_of_agent = true;
}

static void attempt_began(struct mesh *mesh)
{
    mesh->reports = must(calloc(1, sizeof(*mesh->reports)));
    mesh->reports->doubtful = json_array();
    mesh->reports->timer = must(evtimer_new(mesh->controller->base, on_doubt, mesh));
}

static void attempt_freed(struct mesh *mesh)
{
    json_decref(mesh->reports->doubtful);
    timer_free(mesh->reports->timer);
    free(mesh->reports);
    mesh->reports = NULL;
}

const struct service reports_service = {
    .attempt_began = attempt_began,
    .attempt_freed = attempt_freed,
    .requests = (const struct request_handler[]){{"hello", handle_hello}, {0}},
    .reports = (const struct report_handler[]){{"report", take_report},
                                               {"clock", take_clock},
                                               {"offset", take_offset},
                                               {"port-taken", take_port_taken},
                                               {"revived", take_revived},
                                               {"signalled", take_signalled},
                                               {0}},
};
