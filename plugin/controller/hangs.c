/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Detects hangs. While no node shows a sign of progress, it has the ranks sampled in rounds, and it
 * reports a hang once the samples have shown one for --mesh-hang. */
#include <string.h>
#include <sys/param.h>

#include "common/hang/timing.h"
#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/text/sanitize.h"
#include "common/wire/field.h"
#include "plugin/controller/attempt.h"
#include "plugin/controller/sample_round.h"

#define ROUND_TIMEOUT MINUTE
#define FAILED_ROUNDS_TO_WARN 3

/* Ranks that are being killed also show activity. This is the time for their exits to come in. */
#define WITHDRAWAL_DELAY SECOND

struct hangs {
    struct event *next_round;
    struct event *withdrawal;
    struct event *untracked_check;
    int64_t limit;
    int64_t silent_since;      /* 0 unless all nodes are silent */
    int64_t stall;             /* how long the hang had lasted at the last round, */
    int64_t stall_seen;        /* and when that was */
    int64_t cost;              /* of the last round, for one node */
    enum sample_detail detail; /* of the last round */
    unsigned failed_rounds;
    int unprovable_rounds; /* in a row, in which unreadable ranks may have waited for a still one */
    bool warned_unprovable;

    bool reported;
    const struct policy *policy; /* at that time */
    uint32_t killed;             /* count_killed at that time */

    uint32_t active_node; /* the node that was last found not to be silent */
    bool silent[];        /* by node */
};

/* How many ranks have failed or been stopped. */
static uint32_t count_killed(const struct mesh *mesh)
{
    struct rankset finished = mesh_finished_ranks(mesh);
    uint32_t count = mesh->size - mesh_live_count(mesh) - rankset_size(&finished);

    rankset_clear(&finished);
    return count;
}

static void report_hang(struct mesh *mesh, const json_t *samples)
{
    struct hangs *hangs = mesh->services.hangs;
    struct rankset finished = mesh_finished_ranks(mesh);

    hangs->reported = true;
    hangs->policy = settings_policy(&mesh->settings, SETTING_ON_HANG);
    hangs->killed = count_killed(mesh);
    event_del(hangs->withdrawal);
    attempt_report(mesh, &(struct evidence){EVIDENCE_NO_PROGRESS, .samples = samples,
                                            .ranks = &finished, .duration = hangs->stall});
    rankset_clear(&finished);
}

static void withdraw(struct mesh *mesh)
{
    if (count_killed(mesh) == mesh->services.hangs->killed)
        attempt_report(
            mesh, &(struct evidence){EVIDENCE_NO_PROGRESS, .withdrawn = "the ranks have moved on"});
}

static void note_progress(struct hangs *hangs)
{
    if (hangs->silent_since)
        hangs->silent_since = clock_steady();
    if (hangs->reported)
        timer_arm(hangs->withdrawal, WITHDRAWAL_DELAY);
    hangs->reported = false;
    hangs->stall = 0;
}

/* A hang is reported again after `smesh update` has changed --mesh-on-hang. */
static bool needs_report(const struct mesh *mesh)
{
    return !mesh->services.hangs->reported ||
           mesh->services.hangs->policy != settings_policy(&mesh->settings, SETTING_ON_HANG);
}

/* Warns once of whatever prevents a verdict, so that the user does not count on getting one. */
static void warn_if_undetectable(struct mesh *mesh, const json_t *samples, bool whole)
{
    struct hangs *hangs = mesh->services.hangs;
    const json_t *notes = json_object_get(samples, "notes");
    int64_t still = MIN(sample_set_possible_stall(samples), clock_steady() - hangs->silent_since);

    if (!whole && ++hangs->failed_rounds == FAILED_ROUNDS_TO_WARN)
        mesh_warn(mesh, "hangs may go unseen: %s",
                  json_string_value(json_array_get(notes, json_array_size(notes) - 1)));
    /* A process that is exiting refuses ptrace too, so one round proves nothing. */
    hangs->unprovable_rounds = still >= hangs->limit ? hangs->unprovable_rounds + 1 : 0;
    if (hangs->unprovable_rounds > 1 && !hangs->warned_unprovable) {
        mesh_warn(
            mesh,
            "a rank has not moved for %s while others run in silence. ptrace is forbidden, so "
            "it is unknown whether they wait for it: see `smesh stacks %s`",
            duration_format(still).text, mesh->controller->job.label);
        hangs->warned_unprovable = true;
    }
}

/* The ranks of an untracked node may be making progress, so there can be no verdict. The warning is
 * given once, when the first verdict could have been due. */
static void on_untracked_check(struct mesh *mesh)
{
    struct hangs *hangs = mesh->services.hangs;

    if (mesh->abort.by || hangs->limit == 0 || attempt_has_ended(mesh))
        return;
    MESH_EACH_NODE(mesh, node) {
        if (!node->done && node->liveness == NODE_UNTRACKED) {
            mesh_warn(mesh, "hangs go unseen for as long as no agent reports from %s",
                      SANITIZED(node->name, 64));
            return;
        }
    }
    timer_arm(hangs->untracked_check, hangs->limit);
}

/* This runs after each report, so the search resumes where it last stopped. */
static bool all_are_silent(const struct mesh *mesh)
{
    struct hangs *hangs = mesh->services.hangs;

    for (uint32_t left = mesh->node_count; left > 0; left--) {
        const struct node *node = &mesh->nodes[hangs->active_node];

        if (!node->done && (!hangs->silent[hangs->active_node] || !node->agent || node->paused ||
                            node->liveness != NODE_ALIVE))
            return false;
        hangs->active_node = (hangs->active_node + 1) % mesh->node_count;
    }
    return true;
}

/* Starts or stops the rounds, as the nodes and the settings now require. */
static void review(struct mesh *mesh)
{
    struct hangs *hangs = mesh->services.hangs;
    int64_t limit =
        sample_round_is_possible(mesh) ? settings_number(&mesh->settings, SETTING_HANG) : 0;

    if (limit == 0 || mesh->abort.by || !all_are_silent(mesh)) {
        hangs->silent_since = hangs->stall = 0;
        event_del(hangs->next_round);
        sample_round_cancel(mesh, hangs);
    } else if (!hangs->silent_since) {
        hangs->silent_since = clock_steady();
        timer_arm(hangs->next_round, timing_first_round(limit, mesh->size, hangs->cost));
    } else if ((limit != hangs->limit || (hangs->reported && needs_report(mesh))) &&
               evtimer_pending(hangs->next_round, NULL)) {
        timer_arm(hangs->next_round, 0);
    }
    if (limit != hangs->limit)
        timer_arm(hangs->untracked_check, limit);
    hangs->limit = limit;
}

static void on_round_done(struct mesh *mesh, json_t *samples, bool whole, void *arg)
{
    struct hangs *hangs = arg;
    int64_t now = clock_steady();

    review(mesh);
    if (!hangs->silent_since)
        return;
    warn_if_undetectable(mesh, samples, whole);
    hangs->cost = field_number(samples, "cost") / MAX(mesh->node_count, 1);
    hangs->stall = whole ? MIN(sample_set_stall(samples), now - hangs->silent_since) : 0;
    hangs->stall_seen = now;

    bool hung = hangs->stall >= hangs->limit && needs_report(mesh);

    timer_arm(hangs->next_round,
              hung ? 0 : timing_next_round(hangs->limit, mesh->size, hangs->cost, hangs->stall));
    if (hung && hangs->detail > DETAIL_MOTION)
        report_hang(mesh, samples);
}

static void on_next_round(struct mesh *mesh)
{
    struct hangs *hangs = mesh->services.hangs;
    bool due =
        hangs->stall > 0 && hangs->stall + clock_steady() - hangs->stall_seen >= hangs->limit;

    hangs->detail = due && needs_report(mesh) ? DETAIL_THREADS : DETAIL_MOTION;
    sample_round_begin(mesh, &(struct sample_request){.detail = hangs->detail,
                                                      .timeout = ROUND_TIMEOUT,
                                                      .done = on_round_done,
                                                      .arg = hangs});
}

static void on_activity(struct mesh *mesh, struct node *node, const union message *message)
{
    struct hangs *hangs = mesh->services.hangs;

    hangs->silent[node - mesh->nodes] = strcmp(message->activity.state, "silent") == 0;
    if (strcmp(message->activity.state, "moving") == 0)
        note_progress(hangs);
    review(mesh);
}

static void on_samples(struct mesh *mesh, struct node *node, const union message *message)
{
    if (field_flag(message->samples.set, "advanced"))
        note_progress(mesh->services.hangs);
}

static void node_joined(struct mesh *mesh, struct node *node)
{
    mesh->services.hangs->silent[node - mesh->nodes] = false;
    review(mesh);
}

static void node_changed(struct mesh *mesh, struct node *node)
{
    review(mesh);
}

static void attempt_conclude(struct mesh *mesh)
{
    review(mesh);
    if (rankmap_count(mesh->statuses, STATUS_STOPPED) == mesh->size)
        withdraw(mesh);
}

static void attempt_began(struct mesh *mesh)
{
    struct hangs *hangs = attempt_alloc(mesh, sizeof(*hangs) + mesh->node_count * sizeof(bool));

    mesh->services.hangs = hangs;
    hangs->next_round = attempt_timer(mesh, on_next_round);
    hangs->withdrawal = attempt_timer(mesh, withdraw);
    hangs->untracked_check = attempt_timer(mesh, on_untracked_check);
    hangs->reported = verdict_is(mesh->verdict, VERDICT_HANG);
    hangs->policy = settings_policy(&mesh->settings, SETTING_ON_HANG);
    hangs->killed = count_killed(mesh);
}

const struct service hangs_service = {
    .reports = (const struct report_handler[]){{&msg_activity, on_activity},
                                               {&msg_samples, on_samples},
                                               {0}},
    .attempt_began = attempt_began,
    .attempt_conclude = attempt_conclude,
    .mesh_changed = review,
    .node_joined = node_joined,
    .node_changed = node_changed,
};
