/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/liveness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/record/state_directory.h"
#include "common/restart/suspect_file.h"
#include "plugin/controller/attempt.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/peer.h"
#include "plugin/controller/work_queue.h"
#include "plugin/proto/board.h"
#include "plugin/slurm/step.h"

#define PROBES_MAX 16
#define NAMES_SHOWN 200

/* A node may be slow to start its ranks, so one that has never reported is given at least this. */
#define JOIN_TIMEOUT (5 * SECOND)
#define PROLOG_TIMEOUT (5 * MINUTE)
#define JOIN_GAP (2 * SECOND) /* no node counts as absent while others are still joining */

#define ABSENCE_CAUSES                                                                             \
    "The plugin may be missing there or built for another Slurm, or a firewall may close its "     \
    "ports: see `smesh doctor`"

struct liveness_watch {
    struct event *timer;
    int64_t due;
    int64_t last_join;
    int64_t report_due; /* nodes that are lost together are reported together; 0 if none is */
    const char *cause;  /* of the first of them, or NULL for silence */
    int probes;
    bool warned_untracked;
    bool warned_no_room;
};

/* A question to Slurm: is the step alive on a node whose agent has hung up? */
struct probe {
    struct controller *controller;
    char token[MESH_TOKEN_SIZE];
    uint32_t step;
    char node[HOST_MAX];
    enum step_presence presence;
};

/* A lost node, on its way into the user's file of suspects. */
struct new_suspect {
    const struct controller *controller;
    struct suspect_entry entry;
};

static int64_t lost_after(const struct mesh *mesh)
{
    return settings_number(&mesh->settings, SETTING_LOST);
}

static uint32_t count_nodes(const struct mesh *mesh, enum liveness liveness)
{
    uint32_t count = 0;

    MESH_EACH_NODE(mesh, node)
        count += node->liveness == liveness;
    return count;
}

static void mark_unknown(struct mesh *mesh, struct node *node, enum liveness liveness)
{
    node->liveness = liveness;
    mesh_mark(mesh, &node->ranks, &(struct rankvalue){.status = STATUS_UNKNOWN});
}

/* A list of nodes is cut between two names. */
static int shown_length(const struct text *names)
{
    const char *comma = names->length > NAMES_SHOWN ? memrchr(names->data, ',', NAMES_SHOWN) : NULL;

    return comma ? (int)(comma - names->data) : NAMES_SHOWN;
}

static void warn_of_untracked(struct mesh *mesh, const char *why)
{
    struct liveness_watch *watch = mesh->services.liveness;
    struct rankset ranks = {0};
    struct text names = {0};
    struct text subject = {0};

    if (!watch->warned_untracked)
        mesh_list_nodes(mesh, NODE_UNTRACKED, &names, &ranks);
    rankset_name(&ranks, 4, &subject);
    /* If there was no room for the agents, the user already knows the cause. */
    if (ranks.count > 0 && !watch->warned_no_room)
        mesh_warn(mesh, "%s %s Unknown: no agent reports from %.*s%s. %s", text_string(&subject),
                  rankset_size(&ranks) == 1 ? "is" : "are", shown_length(&names),
                  text_string(&names), names.length > NAMES_SHOWN ? " and others" : "", why);
    watch->warned_untracked |= ranks.count > 0;
    rankset_clear(&ranks);
    text_clear(&names);
    text_clear(&subject);
    attempt_nodes_changed(mesh);
}

/* While no node at all has joined, the job's Prolog may still be running. */
static void mark_absent_nodes(struct mesh *mesh)
{
    bool any_joined = false;

    MESH_EACH_NODE(mesh, node) {
        if (!node->joined && node->liveness == NODE_ALIVE)
            mark_unknown(mesh, node, NODE_UNTRACKED);
        any_joined |= node->joined;
    }
    if (mesh->state == ATTEMPT_CONCLUDING)
        warn_of_untracked(mesh, "The tasks may have failed to launch. " ABSENCE_CAUSES);
    else if (any_joined || mesh_age(mesh) > PROLOG_TIMEOUT)
        warn_of_untracked(mesh, "The Prolog may be slow. " ABSENCE_CAUSES);
}

/* On the work queue. */
static void run_probe(void *arg)
{
    struct probe *probe = arg;

    probe->presence = step_probe(probe->controller->job.identity.job, probe->step, probe->node);
}

/* An agent exits with its ranks, and waits only a few seconds for a controller. So a step that has
 * left an unwatched node may simply have finished there. */
static void end_probe(void *arg)
{
    struct probe *probe = arg;
    struct mesh *mesh = mesh_find_token(probe->controller, probe->token);
    struct node *node =
        mesh && mesh->step == probe->step ? mesh_find_node(mesh, probe->node) : NULL;

    if (node && --mesh->services.liveness->probes == 0)
        timer_arm(mesh->services.liveness->timer, 0); /* more nodes may be waiting for one */
    if (node && !node->agent && node->liveness != NODE_LOST && !attempt_has_ended(mesh) &&
        (probe->presence == STEP_PRESENT || (probe->presence == STEP_ABSENT && node->unwatched))) {
        node->liveness = NODE_UNTRACKED;
        node->last_heard = clock_steady();
        warn_of_untracked(mesh, probe->presence == STEP_PRESENT
                                    ? "Slurm says that the step runs on"
                                    : "The step ended there while no controller was listening");
    }
    free(probe);
}

static void begin_probe(struct mesh *mesh, struct node *node)
{
    struct liveness_watch *watch = mesh->services.liveness;

    if (watch->probes >= PROBES_MAX)
        return;

    struct probe *probe = must(malloc(sizeof(*probe)));

    *probe = (struct probe){.controller = mesh->controller, .step = mesh->step};
    memcpy(probe->token, mesh->token, sizeof(probe->token));
    snprintf(probe->node, sizeof(probe->node), "%s", node->name);
    node->probed = clock_steady();
    watch->probes++;
    work_queue_add(mesh->controller->slurm, run_probe, end_probe, probe);
}

static void mark_lost(struct mesh *mesh, struct node *node, const char *cause)
{
    struct liveness_watch *watch = mesh->services.liveness;

    node->liveness = NODE_LOST;
    mesh_mark(mesh, &node->ranks,
              &(struct rankvalue){STATUS_TIMEOUT, cause, cause ? 0 : lost_after(mesh)});
    if (!watch->report_due) {
        watch->report_due = clock_steady() + board_heartbeat(lost_after(mesh));
        watch->cause = cause;
    }
}

static void report_lost(struct mesh *mesh)
{
    struct liveness_watch *watch = mesh->services.liveness;
    struct rankset ranks = {0};
    struct text names = {0};
    char silence[64];

    snprintf(silence, sizeof(silence), "silent for %s", duration_format(lost_after(mesh)).text);
    mesh_list_nodes(mesh, NODE_LOST, &names, &ranks);
    watch->report_due = 0;
    if (ranks.count > 0)
        attempt_report(mesh, &(struct evidence){EVIDENCE_NODE_LOST, .ranks = &ranks,
                                                .nodes = text_string(&names),
                                                .cause = watch->cause ? watch->cause : silence,
                                                .duration = watch->cause ? 0 : lost_after(mesh)});
    attempt_nodes_changed(mesh);
    rankset_clear(&ranks);
    text_clear(&names);
}

bool liveness_admit(struct mesh *mesh, struct node *node)
{
    struct liveness_watch *watch = mesh->services.liveness;
    int most;

    if (peer_has_room(mesh->controller, &most)) {
        if (!node->joined)
            watch->last_join = clock_steady();
        return true;
    }
    if (node->liveness == NODE_ALIVE || node->liveness == NODE_SILENT) {
        mark_unknown(mesh, node, NODE_UNTRACKED);
        attempt_nodes_changed(mesh);
    }
    if (!watch->warned_no_room)
        mesh_warn(mesh,
                  "the job's controller has descriptors for only %d nodes, and the others run "
                  "untracked: raise `ulimit -Hn` where it runs",
                  most);
    watch->warned_no_room = true;
    return false;
}

bool liveness_heard(struct mesh *mesh, struct node *node)
{
    bool was_lost = node->liveness == NODE_LOST;

    if (node->lost_for_good || (was_lost && mesh->abort.by))
        return false;
    if (node->liveness == NODE_ALIVE)
        return true;
    node->liveness = NODE_ALIVE;
    peer_send(node->agent, MESSAGE_PACK(resend));
    if (was_lost && count_nodes(mesh, NODE_LOST) == 0)
        attempt_report(mesh, &(struct evidence){EVIDENCE_NODE_LOST,
                                                .withdrawn = "all nodes are in contact again"});
    return true;
}

/* Some node has reported a suspension, and none is seen to run. A node may miss reporting the
 * suspension if it is out of reach, and one that dies meanwhile never reports the resume. */
static bool is_suspended(const struct mesh *mesh)
{
    bool any_paused = false;

    MESH_EACH_NODE(mesh, node) {
        if (node->agent && !node->done && !node->paused && node->liveness == NODE_ALIVE)
            return false;
        any_paused |= node->paused && !node->done && node->liveness != NODE_LOST;
    }
    return any_paused;
}

static void check_node(struct mesh *mesh, struct node *node, int64_t now, int64_t lost,
                       bool suspended)
{
    if (node->agent && peer_last_heard(node->agent) > node->last_heard) {
        node->last_heard = peer_last_heard(node->agent);
        liveness_heard(mesh, node);
    }
    if (suspended)
        node->last_heard = now;

    int64_t silence = now - node->last_heard;

    if (silence < lost / 3 || node->liveness == NODE_LOST)
        return;
    if (node->liveness == NODE_ALIVE)
        mark_unknown(mesh, node, NODE_SILENT);
    /* Its ranks may have finished unseen, so a failed probe would prove nothing. */
    if (node->liveness == NODE_UNTRACKED)
        return;
    if (!node->agent && node->probed < node->last_heard)
        begin_probe(mesh, node);
    if (silence >= lost)
        mark_lost(mesh, node, NULL);
}

static void on_timer(struct mesh *mesh)
{
    struct liveness_watch *watch = mesh->services.liveness;
    int64_t lost = lost_after(mesh);
    int64_t period = MIN(lost / 16, SECOND);
    int64_t now = clock_steady();
    int64_t late = now - watch->due; /* the controller itself was not running for this long */
    bool suspended = is_suspended(mesh);
    bool any_absent = false;

    if (attempt_has_ended(mesh))
        return;
    watch->due = now + period;
    timer_arm(watch->timer, period);
    MESH_EACH_NODE(mesh, node) {
        if (late > period)
            node->last_heard = node->liveness == NODE_ALIVE ? now : node->last_heard + late;
        node->unwatched = late > SECOND || (node->unwatched && !node->agent);
        if (node->joined && !node->done)
            check_node(mesh, node, now, lost, suspended);
        any_absent |= !node->joined;
    }
    if (any_absent && !watch->warned_untracked && now - watch->last_join > JOIN_GAP &&
        mesh_age(mesh) > MAX(lost / 3, JOIN_TIMEOUT))
        mark_absent_nodes(mesh);
    if (watch->report_due && (now >= watch->report_due || count_nodes(mesh, NODE_SILENT) == 0))
        report_lost(mesh);
}

static void on_stepd_died(struct mesh *mesh, struct node *node, const union message *message)
{
    if (node->lost_for_good || attempt_has_ended(mesh))
        return;
    node->lost_for_good = true;
    mark_lost(mesh, node, "its slurmstepd died");
    report_lost(mesh);
}

static void on_fenced(struct mesh *mesh, struct node *node, const union message *message)
{
    if (node->liveness == NODE_LOST || attempt_has_ended(mesh))
        return;
    node->lost_for_good = true;
    mark_lost(mesh, node, "cut off for too long");
}

static void on_paused(struct mesh *mesh, struct node *node, const union message *message)
{
    node->paused = message->paused.paused;
    SERVICES_CALL(mesh->controller, node_changed, mesh, node);
}

static void node_joined(struct mesh *mesh, struct node *node)
{
    node->last_heard = clock_steady();
    node->unwatched = false;
    liveness_heard(mesh, node);
}

static void attempt_began(struct mesh *mesh)
{
    struct liveness_watch *watch = mesh->services.liveness = attempt_alloc(mesh, sizeof(*watch));

    watch->timer = attempt_timer(mesh, on_timer);
    watch->due = clock_steady();
    MESH_EACH_NODE(mesh, node)
        node->unwatched = true;
    timer_arm(watch->timer, 0);
}

static void attempt_flush(struct mesh *mesh)
{
    if (mesh->controller->job_ended)
        return;
    if (mesh->services.liveness->report_due)
        report_lost(mesh);
    mark_absent_nodes(mesh);
}

/* On the work queue. If the state directory is unusable, the journal has warned the user. */
static void store_suspect(void *arg)
{
    const struct new_suspect *suspect = arg;
    const struct controller *controller = suspect->controller;
    struct path directory;

    if (state_directory(&directory, controller->site.state_dir, controller->job.identity.cluster,
                        true, NULL) == 0)
        suspect_file_add(directory.text, &suspect->entry, NULL);
}

/* Makes suspects of the lost nodes. A launcher does this by itself. */
static void attempt_ended(struct mesh *mesh)
{
    if (mesh->launcher_awaited || mesh->passive ||
        !silence_is_evidence(count_nodes(mesh, NODE_LOST), mesh->node_count))
        return;
    MESH_EACH_NODE(mesh, node) {
        if (node->liveness != NODE_LOST)
            continue;

        struct new_suspect *suspect = must(malloc(sizeof(*suspect)));

        *suspect = (struct new_suspect){mesh->controller,
                                        {.reason = SUSPECT_LOST,
                                         .time = clock_wall(),
                                         .job = mesh->controller->job.identity.job,
                                         .text = SUSPECT_TEXT_SILENT}};
        snprintf(suspect->entry.node, sizeof(suspect->entry.node), "%s", node->name);
        work_queue_add(journal_queue(mesh->controller), store_suspect, free, suspect);
    }
}

const struct service liveness_service = {
    .reports = (const struct report_handler[]){{&msg_stepd_died, on_stepd_died},
                                               {&msg_fenced, on_fenced},
                                               {&msg_paused, on_paused},
                                               {0}},
    .attempt_began = attempt_began,
    .attempt_flush = attempt_flush,
    .attempt_ended = attempt_ended,
    .node_joined = node_joined,
};
