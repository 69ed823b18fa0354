/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/hangs.h"

#include <stdlib.h>
#include <sys/param.h>

#include <utlist.h>

#include "common/hang/diagnosis.h"
#include "common/hang/pace.h"
#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/wire/field.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/judge.h"
#include "plugin/controller/peer.h"
#include "plugin/controller/round.h"
#include "plugin/controller/stop.h"

#define STACKS_VERSION 1
#define ROUND_PATIENCE MINUTE
#define REQUEST_PATIENCE (30 * SECOND)
#define FAILURES_TOLD 3

/* Ranks that are being killed stir too. This is the time for news of their end to come in. */
#define WITHDRAWAL_DELAY SECOND

struct hangs {
    struct round *rounds;
    struct event *next_round;
    struct event *withdrawal;
    int64_t limit;
    int64_t silent_since; /* 0 unless all nodes are silent */
    int64_t stall;        /* as the last round found it */
    int64_t stall_seen;
    int64_t cost;
    enum detail detail; /* of the last round */
    unsigned failures;
    bool declared;
    enum policy policy;  /* by which it was */
    uint32_t casualties; /* at that time */
    bool silent[];       /* by node */
};

static void store_stacks(struct mesh *mesh, const json_t *survey)
{
    char name[64];

    snprintf(name, sizeof(name), "stacks-%u-%u", mesh->id, mesh->attempt);
    journal_store(
        mesh->controller, name,
        json_pack("{s:i, s:s, s:i, s:o, s:O, s:O, s:O}", "version", STACKS_VERSION, "name",
                  mesh->name, "attempt", mesh->attempt, "time", field_from_seconds(clock_wall()),
                  "groups", json_object_get(survey, "groups"), "threads",
                  json_object_get(survey, "threads"), "notes", json_object_get(survey, "notes")));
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

static bool overlap(const struct rankset *a, const struct rankset *b)
{
    for (size_t i = 0; i < a->count; i++) {
        if (rankset_next(b, a->ranges[i].first) <= a->ranges[i].last)
            return true;
    }
    return false;
}

static void pronounce(struct mesh *mesh, const json_t *survey, enum policy policy)
{
    struct rankset finished = {0};
    struct text nodes = {0};

    count_casualties(mesh, &finished);

    struct diagnosis diagnosis = diagnosis_make(survey, rankset_size(&finished));

    for (uint32_t i = 0; i < mesh->node_count; i++) {
        if (overlap(&mesh->nodes[i].ranks, &diagnosis.culprit))
            text_add(&nodes, "%s%s", nodes.length ? "," : "", mesh->nodes[i].name);
    }

    json_t *verdict = diagnosis_verdict(&diagnosis, survey,
                                        &(struct circumstances){
                                            .finished = &finished,
                                            .nodes = text_string(&nodes),
                                            .stall = mesh->hangs->stall,
                                            .after = clock_wall() - mesh->started,
                                        });

    rankset_clear(&diagnosis.culprit);
    rankset_clear(&finished);
    text_clear(&nodes);
    if (verdict)
        judge_pronounce(mesh, verdict, policy);
}

/* The hang is only the failure's consequence, so the failure stays the verdict. */
static void react_after_failure(struct mesh *mesh, enum policy policy)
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
    enum policy policy = (enum policy)settings_number(&mesh->settings, SETTING_ON_HANG);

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

static void on_withdrawal(evutil_socket_t fd, short what, void *arg)
{
    struct mesh *mesh = arg;

    (void)fd, (void)what;
    if (!mesh->abort && count_casualties(mesh, NULL) == mesh->hangs->casualties)
        judge_withdraw(mesh, "hang", "the ranks have moved on");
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

static void on_round_done(struct mesh *mesh, json_t *survey, bool whole, void *arg)
{
    struct hangs *hangs = arg;
    int64_t now = clock_steady();
    const json_t *notes = json_object_get(survey, "notes");

    hangs->failures = whole ? 0 : hangs->failures + 1;
    if (hangs->failures == FAILURES_TOLD)
        mesh_warn(mesh, "hangs cannot be found: %s",
                  json_string_value(json_array_get(notes, json_array_size(notes) - 1)));
    hangs->cost = field_number(survey, "cost") / MAX(field_number(survey, "ranks"), 1);
    hangs->stall = whole ? MIN(survey_stall(survey), now - hangs->silent_since) : 0;
    hangs->stall_seen = now;

    bool hung = hangs->stall >= hangs->limit && is_news(mesh);

    timer_arm(hangs->next_round,
              hung ? 0 : pace_next_round(hangs->limit, mesh->size, hangs->cost, hangs->stall));
    if (hung && hangs->detail > DETAIL_MOTION)
        declare(mesh, survey);
}

static void on_next_round(evutil_socket_t fd, short what, void *arg)
{
    struct mesh *mesh = arg;
    struct hangs *hangs = mesh->hangs;
    bool due =
        hangs->stall > 0 && hangs->stall + clock_steady() - hangs->stall_seen >= hangs->limit;

    (void)fd, (void)what;
    hangs->detail = due && is_news(mesh) ? DETAIL_THREADS : DETAIL_MOTION;
    round_begin(&hangs->rounds, mesh,
                &(struct round_plan){.detail = hangs->detail,
                                     .patience = ROUND_PATIENCE,
                                     .done = on_round_done,
                                     .arg = hangs});
}

static bool all_are_silent(const struct mesh *mesh)
{
    for (uint32_t i = 0; i < mesh->node_count; i++) {
        const struct node *node = &mesh->nodes[i];

        if (!node->done && (!mesh->hangs->silent[i] || !node->agent || node->paused ||
                            node->contact != CONTACT_GOOD))
            return false;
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
        timer_arm(hangs->next_round, pace_first_round(limit, mesh->size, hangs->cost));
    } else if ((limit != hangs->limit || (hangs->declared && is_news(mesh))) &&
               evtimer_pending(hangs->next_round, NULL)) {
        timer_arm(hangs->next_round, 0);
    }
    hangs->limit = limit;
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
    review(mesh);
}

static void on_survivors_done(struct mesh *mesh, json_t *survey, bool whole, void *arg)
{
    uint32_t live = (uint32_t)field_number(survey, "ranks");
    struct diagnosis diagnosis = diagnosis_make(survey, mesh->size - MIN(live, mesh->size));

    (void)arg;
    if (live > 0)
        store_stacks(mesh, survey);
    if (whole && diagnosis_names_laggards(&diagnosis))
        judge_suspect(mesh, &diagnosis.culprit, json_object_get(diagnosis.group, "stack"));
    rankset_clear(&diagnosis.culprit);
}

void hangs_sample_survivors(struct mesh *mesh)
{
    if (mesh->hangs)
        round_begin(&mesh->hangs->rounds, mesh,
                    &(struct round_plan){.detail = DETAIL_STACKS,
                                         .urgent = true,
                                         .patience = REQUEST_PATIENCE,
                                         .done = on_survivors_done});
}

static void on_stacks_done(struct mesh *mesh, json_t *survey, bool whole, void *peer)
{
    peer_reply(peer,
               json_pack("{s:s, s:b, s:O}", "name", mesh->name, "whole", whole, "survey", survey));
}

static json_t *on_stacks(struct controller *controller, struct peer *peer, const json_t *request,
                         struct error *error)
{
    struct mesh *mesh = mesh_of_request(controller, request, error);
    struct round_plan plan = {
        .detail = field_flag(request, "threads") ? DETAIL_THREADS : DETAIL_STACKS,
        .patience = REQUEST_PATIENCE,
        .done = on_stacks_done,
        .arg = peer,
    };

    if (!mesh)
        return NULL;
    if (mesh->passive)
        error_set(error, "mesh %s only records statuses: start it with --mesh", mesh->name);
    else if (!mesh->hangs)
        error_set(error, "mesh %s has no running ranks", mesh->name);
    else if (round_begin(&mesh->hangs->rounds, mesh, &plan) < 0)
        error_set(error, "out of memory");
    else
        return REPLY_LATER;
    return NULL;
}

static void attempt_ended(struct mesh *mesh)
{
    struct hangs *hangs = mesh->hangs;

    if (!hangs)
        return;
    if (hangs->declared || (hangs->withdrawal && evtimer_pending(hangs->withdrawal, NULL))) {
        if (rankmap_count(mesh->statuses, STATUS_STOPPED) == mesh->size)
            on_withdrawal(-1, 0, mesh);
    }
    round_cancel(&hangs->rounds, hangs);
    round_end_all(&hangs->rounds);
    timer_free(hangs->next_round);
    timer_free(hangs->withdrawal);
    free(hangs);
    mesh->hangs = NULL;
}

static void attempt_began(struct mesh *mesh)
{
    if (mesh->passive || mesh->ended)
        return;

    struct hangs *hangs = calloc(1, sizeof(*hangs) + mesh->node_count * sizeof(bool));

    if (!hangs)
        return;
    mesh->hangs = hangs;
    hangs->next_round = evtimer_new(mesh->controller->base, on_next_round, mesh);
    hangs->withdrawal = evtimer_new(mesh->controller->base, on_withdrawal, mesh);
    if (!hangs->next_round || !hangs->withdrawal) {
        attempt_ended(mesh);
        return;
    }
    hangs->declared = field_is(mesh->verdict, "kind", "hang");
    hangs->policy = (enum policy)settings_number(&mesh->settings, SETTING_ON_HANG);
    hangs->casualties = count_casualties(mesh, NULL);
}

static void node_joined(struct mesh *mesh, struct node *node)
{
    on_activity(mesh, node, NULL);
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
    .mesh_changed = review,
    .mesh_closed = attempt_ended,
    .node_joined = node_joined,
    .peer_gone = peer_gone,
};
