/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Takes the ranks' stacks: for `smesh stacks`, and to find a culprit among the living ranks when
 * only victims have failed or deadlines were missed. It stores them, and those of a hang. */
#include "common/hang/diagnosis.h"
#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/wire/field.h"
#include "plugin/controller/attempt.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/peer.h"
#include "plugin/controller/sample_round.h"

#define ROUND_TIMEOUT (20 * SECOND)

/* With a shorter grace time, the signals of an abort would overtake the sampling. */
#define SHORT_GRACE (2 * SECOND)

/* Victims fail in groups. This long after each, the remaining ranks are sampled again. */
#define RESAMPLE_DELAY (200 * MILLISECOND)

struct stacks {
    struct event *resample;
    uint32_t survivors; /* how many ranks lived when they were last sampled, or 0 */
};

/* A set of samples as `smesh stacks --json` shows it. */
static json_t *stacks_of(const struct mesh *mesh, const json_t *samples)
{
    struct diagnosis diagnosis = diagnosis_make(samples, mesh->size - mesh_live_count(mesh));
    json_t *stacks =
        json_pack("{ss si so so sO sO sO}", "name", mesh->name, "attempt", mesh->attempt, "time",
                  field_from_seconds(clock_wall()), "odd", field_from_ranks(&diagnosis.culprit),
                  "groups", json_object_get(samples, "groups"), "threads",
                  json_object_get(samples, "threads"), "notes", json_object_get(samples, "notes"));

    rankset_clear(&diagnosis.culprit);
    return must(stacks);
}

static void store_stacks(struct mesh *mesh, const json_t *samples)
{
    journal_store(mesh->controller, sample_set_document(mesh->id, mesh->attempt).text,
                  stacks_of(mesh, samples));
}

static void on_evidence(struct mesh *mesh, const struct evidence *evidence)
{
    if (evidence->samples)
        store_stacks(mesh, evidence->samples);
}

static void on_survivors_sampled(struct mesh *mesh, json_t *samples, bool whole, void *arg)
{
    uint32_t live = mesh_live_count(mesh);
    struct diagnosis diagnosis = diagnosis_make(samples, mesh->size - live);

    if (field_number(samples, "ranks") > 0)
        store_stacks(mesh, samples);
    /* Ranks that have exited since they were sampled were victims, and had not stalled. */
    if (whole && !field_flag(samples, "unread") &&
        (mesh->abort.by || field_number(samples, "ranks") == live) &&
        diagnosis_shows_stall(&diagnosis) &&
        rankset_next(&diagnosis.culprit, mesh->size) == RANK_NONE)
        attempt_report(mesh,
                       &(struct evidence){EVIDENCE_STALL, .ranks = &diagnosis.culprit,
                                          .stack = json_object_get(diagnosis.group, "stack")});
    rankset_clear(&diagnosis.culprit);
}

/* The agents take these samples before they obey a stop that is ordered later. */
static void sample_survivors(struct mesh *mesh)
{
    if (!sample_round_is_possible(mesh))
        return;
    mesh->services.stacks->survivors = mesh_live_count(mesh);
    sample_round_begin(mesh,
                       &(struct sample_request){
                           .detail = DETAIL_STACKS,
                           .urgent = settings_number(&mesh->settings, SETTING_GRACE) < SHORT_GRACE,
                           .gentle = !settings_policy(&mesh->settings, SETTING_ON_FAILURE)->aborts,
                           .timeout = ROUND_TIMEOUT,
                           .done = on_survivors_sampled,
                       });
}

static void on_resample(struct mesh *mesh)
{
    if (!mesh->abort.by && mesh_live_count(mesh) > 0)
        sample_survivors(mesh);
}

static void mesh_changed(struct mesh *mesh)
{
    if (mesh_live_count(mesh) < mesh->services.stacks->survivors &&
        (!verdict_has_culprit(mesh->verdict) || verdict_rests_on(mesh->verdict, EVIDENCE_STALL)))
        timer_arm_once(mesh->services.stacks->resample, RESAMPLE_DELAY);
}

static void reply_with_stacks(struct mesh *mesh, json_t *samples, bool whole, void *peer)
{
    peer_reply(peer,
               MESSAGE_PACK(stack_report, .whole = whole, .stacks = stacks_of(mesh, samples)));
}

static json_t *handle_stacks(struct controller *controller, struct peer *peer,
                             const union message *message, struct error *error)
{
    struct mesh *mesh = mesh_choose(controller, message->stacks.name, error);

    if (mesh && sample_round_is_possible(mesh)) {
        sample_round_begin(mesh,
                           &(struct sample_request){
                               .detail = message->stacks.threads ? DETAIL_THREADS : DETAIL_STACKS,
                               .timeout = ROUND_TIMEOUT,
                               .done = reply_with_stacks,
                               .arg = peer,
                           });
        return REPLY_LATER;
    }
    if (mesh && mesh->passive)
        error_set(error, "mesh %s only records statuses: start it with --mesh", mesh->name);
    else if (mesh)
        error_set(error, "mesh %s has no running ranks", mesh->name);
    return NULL;
}

static void attempt_began(struct mesh *mesh)
{
    mesh->services.stacks = attempt_alloc(mesh, sizeof(struct stacks));
    mesh->services.stacks->resample = attempt_timer(mesh, on_resample);
}

const struct service stacks_service = {
    .requests = (const struct request_handler[]){{&msg_stacks, handle_stacks}, {0}},
    .attempt_began = attempt_began,
    .evidence = on_evidence,
    .culprit_wanted = sample_survivors,
    .mesh_changed = mesh_changed,
};
