/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Admits agents, and turns what they report of their ranks into statuses and evidence. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/verdict/classify.h"
#include "plugin/controller/attempt.h"
#include "plugin/controller/liveness.h"
#include "plugin/controller/peer.h"

/* Two steady clocks drift apart by no more than one part in this many. */
#define DRIFT 10000

/* When a rank is killed together with its agent, the SIGKILL may be Slurm's, the kernel's or a
 * user's. Slurm's reaches every node and leaves no survivor, so such an exit is held this long to
 * see whether others follow. */
#define HOLD_TIME SECOND
#define HOLD_EXTENSIONS_MAX 5
#define SENDING_GAP (10 * MILLISECOND)

/* Slurm's KillWait, from a cancel's SIGTERM to its SIGKILL, is taken to be shorter than this. */
#define KILL_WAIT_MAX MINUTE

struct reports {
    int64_t killed;        /* when Slurm's SIGKILL met a mesh that a policy was stopping, or 0 */
    int64_t last_own_exit; /* of the ranks that aborted, or that ended in any other way */
    json_t *held;          /* the rank_report of each exit that is being held */
    bool killed_by_slurm;  /* that is certain by now, so no exit is held any more */
    int extensions;
    struct event *timer;
    int signal;        /* the last that an agent got from Slurm, */
    int64_t signalled; /* and when, on the wall clock */
};

static json_t *handle_hello(struct controller *controller, struct peer *peer,
                            const union message *message, struct error *error)
{
    const struct msg_hello *hello = &message->hello;
    struct mesh *mesh = mesh_find_token(controller, hello->token);
    struct node *node =
        mesh && mesh->attempt == hello->attempt ? mesh_find_node(mesh, hello->node) : NULL;
    struct text settings = {0};

    if (!node || (attempt_has_ended(mesh) && !node->done)) {
        bool replaced = mesh && (mesh->attempt > hello->attempt ||
                                 (mesh->attempt == hello->attempt && mesh->abort.by));

        peer_send(peer, MESSAGE_PACK(rejected, .replaced = replaced));
        return REPLY_LATER;
    }
    if (node->agent)
        peer_bind(node->agent, NULL, NULL);
    if (!liveness_admit(mesh, node)) {
        peer_send(peer, MESSAGE_PACK(rejected));
        peer_bind(peer, NULL, NULL);
        return REPLY_LATER;
    }
    peer_bind(peer, mesh, node);
    if (node->joined && json_array_size(mesh->services.reports->held) > 0)
        timer_arm(mesh->services.reports->timer, HOLD_TIME);
    node->joined = true;
    node->paused = false;
    settings_encode(&mesh->settings, &settings);
    peer_send(peer, MESSAGE_PACK(welcome, .sent = hello->sent, .clock = clock_steady(),
                                 .epoch = controller->epoch, .settings = text_string(&settings)));
    text_clear(&settings);
    SERVICES_CALL(controller, node_joined, mesh, node);
    return REPLY_LATER;
}

static void on_clock_query(struct mesh *mesh, struct node *node, const union message *message)
{
    peer_send(node->agent,
              MESSAGE_PACK(clock, .sent = message->clock_query.sent, .clock = clock_steady()));
}

static int64_t clock_error(const struct node *node)
{
    return node->clock_error + (clock_steady() - node->clock_read) / DRIFT;
}

static void on_clock_offset(struct mesh *mesh, struct node *node, const union message *message)
{
    if (node->clock_read && message->clock_offset.error > clock_error(node))
        return;
    node->clock_offset = message->clock_offset.offset;
    node->clock_error = message->clock_offset.error;
    node->clock_read = clock_steady();
}

static int64_t wall_time(const struct node *node, int64_t agent_time)
{
    return agent_time ? agent_time + node->clock_offset - clock_steady() + clock_wall() : 0;
}

static void on_signalled(struct mesh *mesh, struct node *node, const union message *message)
{
    struct reports *reports = mesh->services.reports;

    reports->signal = (int)message->signalled.signal;
    reports->signalled = wall_time(node, message->signalled.time);
    if (reports->signal == SIGINT)
        attempt_report(mesh, &(struct evidence){.kind = EVIDENCE_INTERRUPT});
}

/* The signal from Slurm that ended the rank, or 0. The agent that saw it may have been killed. */
static int cancel_signal(const struct mesh *mesh, const struct msg_rank_report *report)
{
    const struct reports *reports = mesh->services.reports;

    if (report->with_agent && llabs(mesh->ranks[report->rank].ended - reports->signalled) < SECOND)
        return reports->signal;
    return (int)report->cancelled;
}

/* Adds to `reason` why the rank was ended on purpose, if it was. A restarted agent has forgotten
 * that it signalled the rank, but the rank's status still shows it. */
static void find_stop_reason(const struct mesh *mesh, const struct msg_rank_report *report,
                             int cancelled, struct text *reason)
{
    struct rankvalue value = {0};

    rankmap_get(mesh->statuses, (uint32_t)report->rank, &value);
    if (report->stopped && *report->stopped)
        text_add(reason, "%s", report->stopped);
    else if (value.status == STATUS_STOPPING && value.message)
        text_add(reason, "%s", value.message);
    else if (cancelled)
        text_add(reason, ENDED_BY_SLURM ", with signal %d", cancelled);
}

static void add_exit(struct mesh *mesh, const struct msg_rank_report *report,
                     struct rankmap *changes)
{
    struct reports *reports = mesh->services.reports;
    struct rank *rank = &mesh->ranks[report->rank];
    const struct node *node = &mesh->nodes[rank->node];
    struct text reason = {0};
    struct exit_cause cause;
    char failure[CAUSE_SIZE];

    rank->ended = wall_time(node, report->ended);
    rank->wait_status = (int)report->wait_status.value;
    rank->task_ended = report->task_ended;
    rank->exit_known = true;

    int cancelled = cancel_signal(mesh, report);

    find_stop_reason(mesh, report, cancelled, &reason);

    struct rankvalue value = {.status = STATUS_STOPPED, .message = reason.data};
    struct rank_exit exit = {
        .rank = (uint32_t)report->rank,
        .node = node->name,
        .time = rank->ended,
        .time_error = clock_error(node),
        .wait_status = rank->wait_status,
        .out_of_memory = report->out_of_memory,
        .on_purpose = reason.length > 0,
        .tail = report->tail,
        .alone = mesh->size == 1,
        .stderr_unseen = !report->tail && mesh->size > 1,
    };

    exit_classify(&exit, &cause);
    if (cancelled != SIGKILL || exit.out_of_memory || cause.kind == EXIT_ABORTED)
        reports->last_own_exit = MAX(reports->last_own_exit, exit.time);
    else if (mesh->abort.by == ABORT_BY_VERDICT)
        reports->killed = exit.time;
    if (cancelled)
        attempt_report(mesh, &(struct evidence){.kind = EVIDENCE_CANCEL});
    if (mesh_status(mesh, exit.rank) != STATUS_STOPPED)
        attempt_report(mesh, &(struct evidence){EVIDENCE_EXIT, .exit = &exit});
    if (exit_is_failure(&cause))
        value = (struct rankvalue){STATUS_FAILED, exit_cause_format(&cause, failure), 0};
    rankmap_set(changes, exit.rank, exit.rank, &value, NULL);
    text_clear(&reason);
}

static struct msg_rank_report held_at(const struct mesh *mesh, size_t index)
{
    struct msg_rank_report report;

    MESSAGE_UNPACK(rank_report, json_array_get(mesh->services.reports->held, index), &report, NULL);
    return report;
}

static void release_held(struct mesh *mesh, bool killed_by_slurm)
{
    struct reports *reports = mesh->services.reports;
    struct rankmap *changes = must(rankmap_create());

    for (size_t i = 0; i < json_array_size(reports->held); i++) {
        struct msg_rank_report report = held_at(mesh, i);

        if (!killed_by_slurm)
            report.cancelled = 0;
        add_exit(mesh, &report, changes);
    }
    json_array_clear(reports->held);
    reports->extensions = 0;
    event_del(reports->timer);
    mesh_apply(mesh, changes);
    rankmap_destroy(changes);
}

/* More exits may be on their way if an agent is being restarted, or if the node is still sending,
 * as it is when this controller has just been continued after a stop. */
static void on_hold_timeout(struct mesh *mesh)
{
    const struct peer *agent = mesh->nodes[mesh->ranks[held_at(mesh, 0).rank].node].agent;
    bool incomplete = agent && clock_steady() - peer_last_heard(agent) < SENDING_GAP;

    MESH_EACH_NODE(mesh, node)
        incomplete |= node->joined && !node->done && !node->agent;
    if (incomplete && mesh->services.reports->extensions++ < HOLD_EXTENSIONS_MAX)
        timer_arm(mesh->services.reports->timer, HOLD_TIME);
    else
        release_held(mesh, false);
}

/* The SIGKILL was Slurm's if it follows Slurm's SIGTERM or SIGINT, has left no survivor, or has
 * reached two nodes. */
static void review_held(struct mesh *mesh)
{
    struct reports *reports = mesh->services.reports;
    size_t count = json_array_size(reports->held);

    if (count > 0 && (reports->killed_by_slurm ||
                      ((reports->signal == SIGTERM || reports->signal == SIGINT) &&
                       clock_wall() - reports->signalled < KILL_WAIT_MAX) ||
                      count >= mesh_live_count(mesh) ||
                      mesh->ranks[held_at(mesh, 0).rank].node !=
                          mesh->ranks[held_at(mesh, count - 1).rank].node)) {
        reports->killed_by_slurm = true;
        release_held(mesh, true);
    }
}

/* `json` is the report as it came. */
static void add_rank_report(struct mesh *mesh, const struct msg_rank_report *report, json_t *json,
                            struct rankmap *changes)
{
    struct reports *reports = mesh->services.reports;
    uint32_t number = (uint32_t)report->rank;
    struct rank *rank = &mesh->ranks[number];

    if (report->incarnation > rank->incarnation) {
        /* Its exit is held, but Slurm's SIGKILL would have left nothing to respawn it. */
        if (rank->exit_known && !status_is_final(mesh_status(mesh, number)))
            release_held(mesh, false);
        mesh_respawn_rank(mesh, number, (uint32_t)report->incarnation);
    }
    if (report->incarnation < rank->incarnation || rank->exit_known)
        return;
    rank->pid = (pid_t)report->pid;
    if (!rank->started)
        rank->started = wall_time(&mesh->nodes[rank->node], report->started);
    if (report->progress) {
        free(rank->progress);
        rank->progress = strdup(report->progress);
    }
    if (report->cancelled == SIGKILL && !mesh->abort.by) {
        rank->exit_known = true;
        json_array_append(reports->held, json);
        timer_arm_once(reports->timer, HOLD_TIME);
    } else if (report->wait_status.given) {
        add_exit(mesh, report, changes);
    } else if (report->status > STATUS_NOT_EXIST && report->status < STATUS_COUNT) {
        const char *message = report->status == STATUS_TIMEOUT ? report->overdue : report->stopped;

        rankmap_set(changes, number, number,
                    &(struct rankvalue){report->status, message, report->after}, NULL);
    }
}

static void bad_report(struct mesh *mesh, struct node *node, const struct error *error)
{
    if (!mesh->warned_bad_report)
        mesh_warn(mesh, "a report from %s was dropped, since %s", node->name, error->text);
    mesh->warned_bad_report = true;
}

static void on_report(struct mesh *mesh, struct node *node, const union message *message)
{
    struct msg_rank_report report;
    struct error error;
    json_t *json;
    size_t i;

    if (!liveness_heard(mesh, node) || attempt_has_ended(mesh))
        return;

    struct rankmap *changes = must(rankmap_create());

    json_array_foreach(message->report.ranks, i, json) {
        if (MESSAGE_UNPACK(rank_report, json, &report, &error) < 0)
            bad_report(mesh, node, &error);
        else if (report.rank >= 0 && report.rank < mesh->size &&
                 &mesh->nodes[mesh->ranks[report.rank].node] == node)
            add_rank_report(mesh, &report, json, changes);
    }
    mesh_apply(mesh, changes);
    review_held(mesh);
    rankmap_destroy(changes);
}

static void on_port_taken(struct mesh *mesh, struct node *node, const union message *message)
{
    mesh_warn(
        mesh,
        "something on %s holds MASTER_PORT %d: if the ranks cannot meet, set another MASTER_PORT",
        node->name, (int)message->port_taken.port);
}

static void on_agent_restarted(struct mesh *mesh, struct node *node, const union message *message)
{
    if (!mesh->warned_agent_restart)
        mesh_warn(mesh, "the agent on %s died and was started again; the ranks run on", node->name);
    mesh->warned_agent_restart = true;
}

static void attempt_began(struct mesh *mesh)
{
    struct reports *reports = mesh->services.reports = attempt_alloc(mesh, sizeof(*reports));

    reports->held = must(json_array());
    reports->timer = attempt_timer(mesh, on_hold_timeout);
}

static void attempt_flush(struct mesh *mesh)
{
    struct reports *reports = mesh->services.reports;

    release_held(mesh, true);
    if (reports->killed > MAX(reports->last_own_exit, mesh->started))
        mesh->abort.killed_after = reports->killed - MAX(reports->last_own_exit, mesh->started);
}

static void attempt_freed(struct mesh *mesh)
{
    json_decref(mesh->services.reports->held);
}

const struct service reports_service = {
    .requests = (const struct request_handler[]){{&msg_hello, handle_hello}, {0}},
    .reports = (const struct report_handler[]){{&msg_report, on_report},
                                               {&msg_clock_query, on_clock_query},
                                               {&msg_clock_offset, on_clock_offset},
                                               {&msg_port_taken, on_port_taken},
                                               {&msg_agent_restarted, on_agent_restarted},
                                               {&msg_signalled, on_signalled},
                                               {0}},
    .bad_report = bad_report,
    .attempt_began = attempt_began,
    .attempt_flush = attempt_flush,
    .attempt_freed = attempt_freed,
};
