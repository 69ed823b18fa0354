/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/hangs.h"

#include <stdlib.h>
#include <sys/param.h>

#include <utlist.h>

#include "common/hang/diagnosis.h"
#include "common/hang/timing.h"
#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/text/sanitize.h"
#include "common/wire/field.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/judge.h"
#include "plugin/controller/peer.h"
#include "plugin/controller/round.h"
#include "plugin/controller/stop.h"

#define ROUND_TIMEOUT MINUTE
#define REQUEST_TIMEOUT (20 * SECOND)
#define FAILURES_TOLD 3

/* Ranks that are being killed stir too. This is the time for news of their end to come in. */
#define WITHDRAWAL_DELAY SECOND

/* With less grace than this, the signals of an abort would overtake the samples of the survivors.
 */
#define SHORT_GRACE (2 * SECOND)

/* Victims die in bunches. After each, those that are left are sampled again. */
#define VICTIMS_DELAY (200 * MILLISECOND)

struct hangs {
    struct round *rounds;
    struct event *next_round;
    struct event *withdrawal;
    struct event *more_victims;
    struct event *untracked_check;
    int64_t limit;
    int64_t silent_since; /* 0 unless all nodes are silent */
    int64_t stall;        /* as the last round found it */
    int64_t stall_seen;
    int64_t cost;
    enum detail detail; /* of the last round */
    unsigned failures;
    int doubts;   /* rounds in a row in which unseen ranks may have waited for a still one */
    bool doubted; /* the user has been told of a hang that cannot be proved */
    bool declared;
    enum policy_index policy; /* by which it was */
    uint32_t casualties;      /* at that time */
    uint32_t survivors;       /* how many there were when they were last sampled, or 0 */
    uint32_t restless;        /* the node that was last found not to be silent */
    bool silent[];            /* by node */
};

/* A survey as users read it. */
static json_t *stacks_of(const struct mesh *mesh, const json_t *survey)
{
    struct diagnosis diagnosis = diagnosis_make(survey, mesh->size - mesh_live_count(mesh));
    json_t *stacks =
        json_pack("{ss si so so sO sO sO}", "name", mesh->name, "attempt", mesh->attempt, "time",
                  field_from_seconds(clock_wall()), "odd", field_from_ranks(&diagnosis.culprit),
                  "groups", json_object_get(survey, "groups"), "threads",
                  json_object_get(survey, "threads"), "notes", json_object_get(survey, "notes"));

    rankset_clear(&diagnosis.culprit);
    return must(stacks);
}

static void store_stacks(struct mesh *mesh, const json_t *survey)
{
    journal_store(mesh->controller, sample_set_document(mesh->id, mesh->attempt).text,
                  stacks_of(mesh, survey));
}

/* Returns how many ranks have failed or been stopped, and adds those that ended by themselves to
 * `finished`, which may be NULL. */
static uint32_t count_casualties(const struct mesh *mesh, struct rankset *finished)
{
    uint32_t count = 0;
    struct rankrun run;

    for (uint32_t r = 0; rankmap_next_run(mesh->statuses, r, &run); r = run.last + 1) {
        if (status_is_final(run.value.status) && run.value.message)
            count += run.last - run.first + 1;
        else if (run.value.status == STATUS_STOPPED && finished)
            rankset_add(finished, run.first, run.last);
    }
    return count;
}

static void pronounce(struct mesh *mesh, const json_t *survey, enum policy_index policy)
{
    struct rankset finished = {0};
    struct text nodes = {0};

    count_casualties(mesh, &finished);

    struct diagnosis diagnosis = diagnosis_make(survey, rankset_size(&finished));

    mesh_name_nodes(mesh, &diagnosis.culprit, &nodes);

    json_t *verdict = diagnosis_verdict(&diagnosis, survey,
                                        &(struct circumstances){
                                            .finished = &finished,
                                            .nodes = text_string(&nodes),
                                            .stall = mesh->hangs->stall,
                                            .after = mesh_age(mesh),
                                        });

    rankset_clear(&diagnosis.culprit);
    rankset_clear(&finished);
    text_clear(&nodes);
    judge_pronounce(mesh, verdict, policy);
}

/* The hang is only the failure's consequence, so the failure stays the verdict. */
static void react_after_failure(struct mesh *mesh, enum policy_index policy)
{
    char reason[128];

    snprintf(reason, sizeof(reason), "hang: no progress for %s since the failure",
             duration_format(mesh->hangs->stall).text);
    if (policy == POLICY_WARN) {
        mesh_say(mesh, "%s; --mesh-on-failure=abort would have stopped the other ranks", reason);
        return;
    }
    mesh_say(mesh, "%s; stopping the other ranks", reason);
    stop_abort(mesh, "verdict", reason, (int)field_number(mesh->verdict, "exit_code"));
}

static void declare(struct mesh *mesh, const json_t *survey)
{
    enum policy_index policy = (enum policy_index)settings_number(&mesh->settings, SETTING_ON_HANG);

    mesh->hangs->declared = true;
    mesh->hangs->policy = policy;
    mesh->hangs->casualties = count_casualties(mesh, NULL);
    event_del(mesh->hangs->withdrawal);
    store_stacks(mesh, survey);
    if (field_is(mesh->verdict, "kind", "failure") && rankmap_count(mesh->statuses, STATUS_FAILED))
        react_after_failure(mesh, policy);
    else
        pronounce(mesh, survey, policy);
}

static void withdraw(struct mesh *mesh)
{
    if (count_casualties(mesh, NULL) == mesh->hangs->casualties)
        judge_withdraw(mesh, "hang", "the ranks have moved on");
}

static void on_withdrawal(evutil_socket_t fd, short what, void *arg)
{
    withdraw(arg);
}

static void note_progress(struct hangs *hangs)
{
    if (hangs->silent_since)
        hangs->silent_since = clock_steady();
    if (hangs->declared)
        timer_arm(hangs->withdrawal, WITHDRAWAL_DELAY);
    hangs->declared = false;
    hangs->stall = 0;
}

/* A change of --mesh-on-hang applies to a hang that has been named already. */
static bool is_news(const struct mesh *mesh)
{
    return !mesh->hangs->declared ||
           mesh->hangs->policy != settings_number(&mesh->settings, SETTING_ON_HANG);
}

/* What keeps us from a verdict is said once, so that nobody counts on a watch that is blind. */
static void admit_blindness(struct mesh *mesh, const json_t *survey, bool whole)
{
    struct hangs *hangs = mesh->hangs;
    const json_t *notes = json_object_get(survey, "notes");
    int64_t doubt = MIN(sample_set_doubt(survey), clock_steady() - hangs->silent_since);

    if (!whole && ++hangs->failures == FAILURES_TOLD)
        mesh_warn(mesh, "hangs may go unseen: %s",
                  json_string_value(json_array_get(notes, json_array_size(notes) - 1)));
    /* A process that is exiting refuses ptrace too, so one round proves nothing. */
    hangs->doubts = doubt >= hangs->limit ? hangs->doubts + 1 : 0;
    if (hangs->doubts > 1 && !hangs->doubted) {
        mesh_warn(
            mesh,
            "a rank has not moved for %s while others run in silence. ptrace is forbidden, so "
            "it is unknown whether they wait for it: see `smesh stacks %s`",
            duration_format(doubt).text, mesh->controller->job.label);
        hangs->doubted = true;
    }
}

/* A node whose ranks nobody watches may be making progress, so there can be no verdict. That is
 * said once, when the first one could have been due. */
static void on_untracked_check(evutil_socket_t fd, short what, void *arg)
{
    struct mesh *mesh = arg;
    const struct node *node = mesh->nodes;
    const struct node *end = node + mesh->node_count;

    if (mesh->abort || mesh->hangs->limit == 0)
        return;
    while (node < end && (node->done || node->contact != CONTACT_UNTRACKED))
        node++;
    if (node < end)
        mesh_warn(mesh, "hangs go unseen for as long as no agent reports from %s",
                  SANITIZED(node->name, 64));
    else
        timer_arm(mesh->hangs->untracked_check, mesh->hangs->limit);
}

/* It is asked after each report, so the search goes on from where it last ended. */
static bool all_are_silent(const struct mesh *mesh)
{
    struct hangs *hangs = mesh->hangs;

    for (uint32_t left = mesh->node_count; left > 0; left--) {
        const struct node *node = &mesh->nodes[hangs->restless];

        if (!node->done && (!hangs->silent[hangs->restless] || !node->agent || node->paused ||
                            node->contact != CONTACT_GOOD))
            return false;
        hangs->restless = (hangs->restless + 1) % mesh->node_count;
    }
    return true;
}

/* Starts or ends the sampling, as things now stand. */
static void review(struct mesh *mesh)
{
    struct hangs *hangs = mesh->hangs;

    if (!hangs)
        return;

    int64_t limit = settings_number(&mesh->settings, SETTING_HANG);

    if (limit == 0 || mesh->abort || !all_are_silent(mesh)) {
        hangs->silent_since = hangs->stall = 0;
        event_del(hangs->next_round);
        round_cancel(&hangs->rounds, hangs);
    } else if (!hangs->silent_since) {
        hangs->silent_since = clock_steady();
        timer_arm(hangs->next_round, timing_first_round(limit, mesh->size, hangs->cost));
    } else if ((limit != hangs->limit || (hangs->declared && is_news(mesh))) &&
               evtimer_pending(hangs->next_round, NULL)) {
        timer_arm(hangs->next_round, 0);
    }
    if (limit != hangs->limit)
        timer_arm(hangs->untracked_check, limit);
    hangs->limit = limit;
}

static void on_round_done(struct mesh *mesh, json_t *survey, bool whole, void *arg)
{
    struct hangs *hangs = arg;
    int64_t now = clock_steady();

    review(mesh);
    if (!hangs->silent_since)
        return;
    admit_blindness(mesh, survey, whole);
    hangs->cost = field_number(survey, "cost") / MAX(mesh->node_count, 1);
    hangs->stall = whole ? MIN(sample_set_stall(survey), now - hangs->silent_since) : 0;
    hangs->stall_seen = now;

    bool hung = hangs->stall >= hangs->limit && is_news(mesh);

    timer_arm(hangs->next_round,
              hung ? 0 : timing_next_round(hangs->limit, mesh->size, hangs->cost, hangs->stall));
    if (hung && hangs->detail > DETAIL_MOTION)
        declare(mesh, survey);
}

static void on_next_round(evutil_socket_t fd, short what, void *arg)
{
    struct mesh *mesh = arg;
    struct hangs *hangs = mesh->hangs;
    bool due =
        hangs->stall > 0 && hangs->stall + clock_steady() - hangs->stall_seen >= hangs->limit;

    hangs->detail = due && is_news(mesh) ? DETAIL_THREADS : DETAIL_MOTION;
    round_begin(&hangs->rounds, mesh,
                &(struct round_plan){.detail = hangs->detail,
                                     .timeout = ROUND_TIMEOUT,
                                     .done = on_round_done,
                                     .arg = hangs});
}

static void on_activity(struct mesh *mesh, struct node *node, const json_t *report)
{
    if (!mesh->hangs)
        return;
    mesh->hangs->silent[node - mesh->nodes] = field_is(report, "state", "silent");
    if (field_is(report, "state", "moving"))
        note_progress(mesh->hangs);
    review(mesh);
}

static void on_survey(struct mesh *mesh, struct node *node, const json_t *report)
{
    if (!mesh->hangs)
        return;
    if (field_flag(json_object_get(report, "survey"), "advanced"))
        note_progress(mesh->hangs);
    round_take(&mesh->hangs->rounds, node, report);
}

static void on_survivors_done(struct mesh *mesh, json_t *survey, bool whole, void *arg)
{
    uint32_t live = mesh_live_count(mesh);
    struct diagnosis diagnosis = diagnosis_make(survey, mesh->size - live);

    if (field_number(survey, "ranks") > 0)
        store_stacks(mesh, survey);

    /* Ranks that have died meanwhile were victims on their way out, and no suspects. */
    if (whole && !field_flag(survey, "unread") &&
        (mesh->abort || field_number(survey, "ranks") == live) &&
        diagnosis_names_laggards(&diagnosis))
        judge_suspect(mesh, &diagnosis.culprit, json_object_get(diagnosis.group, "stack"));
    rankset_clear(&diagnosis.culprit);
}

void hangs_sample_survivors(struct mesh *mesh)
{
    struct hangs *hangs = mesh->hangs;

    if (!hangs)
        return;

    int64_t policy = settings_number(&mesh->settings, SETTING_ON_FAILURE);

    hangs->survivors = mesh_live_count(mesh);
    round_begin(&hangs->rounds, mesh,
                &(struct round_plan){
                    .detail = DETAIL_STACKS,
                    .urgent = settings_number(&mesh->settings, SETTING_GRACE) < SHORT_GRACE,
                    .gentle = policy != POLICY_ABORT && policy != POLICY_RESTART,
                    .timeout = REQUEST_TIMEOUT,
                    .done = on_survivors_done,
                });
}

static void on_more_victims(evutil_socket_t fd, short what, void *arg)
{
    struct mesh *mesh = arg;

    if (!mesh->abort && mesh_live_count(mesh) > 0)
        hangs_sample_survivors(mesh);
}

static bool culprit_is_open(const json_t *verdict)
{
    return !*field_text(verdict, "culprit") || field_is(verdict, "tag", "stalled");
}

static void mesh_changed(struct mesh *mesh)
{
    struct hangs *hangs = mesh->hangs;

    review(mesh);
    if (hangs && mesh_live_count(mesh) < hangs->survivors && culprit_is_open(mesh->verdict))
        timer_arm_once(hangs->more_victims, VICTIMS_DELAY);
}

static void on_stacks_done(struct mesh *mesh, json_t *survey, bool whole, void *peer)
{
    peer_reply(peer, json_pack("{sb so}", "whole", whole, "stacks", stacks_of(mesh, survey)));
}

static json_t *on_stacks(struct controller *controller, struct peer *peer, const json_t *request,
                         struct error *error)
{
    struct mesh *mesh = mesh_of_request(controller, request, error);
    struct round_plan plan = {
        .detail = field_flag(request, "threads") ? DETAIL_THREADS : DETAIL_STACKS,
        .timeout = REQUEST_TIMEOUT,
        .done = on_stacks_done,
        .arg = peer,
    };

    if (!mesh)
        return NULL;
    if (mesh->passive)
        error_set(error, "mesh %s only records statuses: start it with --mesh", mesh->name);
    else if (!mesh->hangs)
        error_set(error, "mesh %s has no running ranks", mesh->name);
    else
        round_begin(&mesh->hangs->rounds, mesh, &plan);
    return mesh->hangs ? REPLY_LATER : NULL;
}

static void attempt_freed(struct mesh *mesh)
{
    struct hangs *hangs = mesh->hangs;

    if (!hangs)
        return;
    round_cancel(&hangs->rounds, hangs);
    round_end_all(&hangs->rounds);
    timer_free(hangs->next_round);
    timer_free(hangs->withdrawal);
    timer_free(hangs->more_victims);
    timer_free(hangs->untracked_check);
    free(hangs);
    mesh->hangs = NULL;
}

static void attempt_ended(struct mesh *mesh)
{
    if (mesh->hangs && rankmap_count(mesh->statuses, STATUS_STOPPED) == mesh->size)
        withdraw(mesh);
    attempt_freed(mesh);
}

static void attempt_began(struct mesh *mesh)
{
    if (mesh->passive || mesh->ended)
        return;

    struct event_base *base = mesh->controller->base;
    struct hangs *hangs = must(calloc(1, sizeof(*hangs) + mesh->node_count * sizeof(bool)));

    mesh->hangs = hangs;
    hangs->next_round = must(evtimer_new(base, on_next_round, mesh));
    hangs->withdrawal = must(evtimer_new(base, on_withdrawal, mesh));
    hangs->more_victims = must(evtimer_new(base, on_more_victims, mesh));
    hangs->untracked_check = must(evtimer_new(base, on_untracked_check, mesh));
    hangs->declared = field_is(mesh->verdict, "kind", "hang");
    hangs->policy = (enum policy_index)settings_number(&mesh->settings, SETTING_ON_HANG);
    hangs->casualties = count_casualties(mesh, NULL);
}

static void node_joined(struct mesh *mesh, struct node *node)
{
    on_activity(mesh, node, NULL);
}

static void node_changed(struct mesh *mesh, struct node *node)
{
    if (mesh->hangs && node->done)
        round_excuse(&mesh->hangs->rounds, node);
    review(mesh);
}

static void peer_gone(struct controller *controller, struct peer *peer)
{
    struct mesh *mesh;

    DL_FOREACH(controller->meshes, mesh) {
        if (mesh->hangs)
            round_cancel(&mesh->hangs->rounds, peer);
    }
}

const struct service hangs_service = {
    .requests = (const struct request_handler[]){{"stacks", on_stacks}, {0}},
    .reports =
        (const struct report_handler[]){{"activity", on_activity}, {"survey", on_survey}, {0}},
    .attempt_began = attempt_began,
    .attempt_ended = attempt_ended,
    .attempt_freed = attempt_freed,
    .mesh_changed = mesh_changed,
    .node_joined = node_joined,
    .node_changed = node_changed,
    .peer_gone = peer_gone,
};
