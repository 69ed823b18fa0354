/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A crash is judged a short while after its first failure, when the deaths that it causes are in.
 * If only victims have died by then, the culprit is still alive, and gets the grace to show itself.
 * The verdict is printed once; a better one is printed only if it names somebody else. */
#include "plugin/controller/judge.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/wire/field.h"
#include "plugin/controller/blame.h"
#include "plugin/controller/comment.h"
#include "plugin/controller/hangs.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/stop.h"

#define GATHER_TIME (250 * MILLISECOND)

/* A restart is in a hurry, and its verdict still improves until the ranks have stopped. */
#define RESTART_GATHER_TIME (100 * MILLISECOND)

/* The block of a mesh that is ending waits this long for srun's end, so that it is the last word.
 */
#define PRINT_TIMEOUT (2 * SECOND)
#define BLOCKS_MAX 10

struct judge {
    struct inquest *inquest;
    struct event *gather;
    struct event *print;
    int64_t first_failure; /* on the steady clock; 0 if none */
    bool inherited;        /* the verdict is an earlier controller's, who knew more */
    bool sampled;
    bool reacted; /* the policy for failures has been applied */
    int cancel_signal;
    int64_t interrupted; /* when an agent last told of SIGINT, or 0 */
    json_t *suspect;
    json_t *printed;
    bool print_due;
    int blocks;
};

static bool names_somebody(const json_t *verdict)
{
    return *field_text(verdict, "culprit") != '\0';
}

static bool tells_news(const json_t *verdict, const json_t *printed)
{
    struct rankset now = {0};
    struct rankset before = {0};
    bool news = true;

    if (!printed || !field_is(printed, "kind", field_text(verdict, "kind")))
        return true;
    rankset_parse(&now, field_text(verdict, "culprit"), NULL);
    rankset_parse(&before, field_text(printed, "culprit"), NULL);
    for (size_t i = 0; i < before.count; i++)
        news = news && rankset_next(&now, before.ranges[i].first) > before.ranges[i].last;
    news = news && now.count > 0;
    rankset_clear(&now);
    rankset_clear(&before);
    return news;
}

static void gather_stopped(const struct rankvalue *value, const struct rankset *ranks,
                           void *stopped)
{
    if (value->message && (value->status == STATUS_STOPPING || value->status == STATUS_STOPPED))
        rankset_add_set(stopped, ranks);
}

/* Whether `respawn` can do anything for a culprit, or the verdict names none. */
static bool culprit_may_run_again(const struct mesh *mesh)
{
    int64_t restarts = settings_number(&mesh->settings, SETTING_RESTARTS);
    struct rankset culprit = {0};

    rankset_parse(&culprit, field_text(mesh->verdict, "culprit"), NULL);

    bool may = culprit.count == 0;

    for (uint32_t r = rankset_next(&culprit, 0); !may && r < mesh->size;
         r = rankset_next(&culprit, r + 1)) {
        const struct rank *rank = &mesh->ranks[r];

        may = !rank->judged || (!rank->task_ended && rank->incarnation < restarts);
    }
    rankset_clear(&culprit);
    return may;
}

static void print(struct mesh *mesh)
{
    struct judge *judge = mesh->judge;
    struct rankset stopped = {0};
    struct text block = {0};
    bool due = judge->print_due && mesh->verdict && tells_news(mesh->verdict, judge->printed);

    judge->print_due = false;
    if (!due || ++judge->blocks > BLOCKS_MAX) {
        if (due && judge->blocks == BLOCKS_MAX + 1)
            mesh_say(mesh, "more verdicts follow in `smesh events %s`",
                     mesh->controller->job.label);
        return;
    }
    json_decref(judge->printed);
    judge->printed = json_incref(mesh->verdict);
    rankmap_invert(mesh->statuses, gather_stopped, &stopped);
    verdict_format(mesh->verdict, mesh->name, &stopped, &block);
    if (settings_number(&mesh->settings, SETTING_ON_FAILURE) == POLICY_RESPAWN &&
        field_is(mesh->verdict, "kind", "failure") && culprit_may_run_again(mesh))
        text_add(&block, "mesh %s: a failed rank runs again, up to %s time%s\n", mesh->name,
                 settings_text(&mesh->settings, SETTING_RESTARTS),
                 settings_number(&mesh->settings, SETTING_RESTARTS) == 1 ? "" : "s");
    text_add(&block, "mesh %s: more with `smesh status %s --long`\n", mesh->name,
             mesh->controller->job.label);
    mesh_print(mesh, text_string(&block));
    rankset_clear(&stopped);
    text_clear(&block);
}

static void on_print(evutil_socket_t fd, short what, void *arg)
{
    print(arg);
}

static bool lacks_torch_variables(const json_t *verdict)
{
    static const char *const phrases[] = {"variable RANK expected",
                                          "variable WORLD_SIZE expected",
                                          "variable MASTER_ADDR expected",
                                          "variable MASTER_PORT expected",
                                          "KeyError: 'RANK'",
                                          "KeyError: 'LOCAL_RANK'",
                                          "KeyError: 'WORLD_SIZE'",
                                          "KeyError: 'MASTER_"};

    for (size_t i = 0; i < sizeof(phrases) / sizeof(*phrases); i++) {
        if (strstr(field_text(verdict, "error"), phrases[i]))
            return true;
    }
    return false;
}

static json_t *verdict_on_deaths(const struct mesh *mesh)
{
    json_t *verdict = inquest_verdict(mesh->judge->inquest);

    if (verdict && !names_somebody(verdict))
        blame_deserter(mesh, verdict);
    if (lacks_torch_variables(verdict) &&
        settings_number(&mesh->settings, SETTING_ENV) == RANK_ENV_NONE)
        json_array_insert_new(
            json_object_get(verdict, "notes"), 0,
            json_string("add --mesh-env=torch to give ranks PyTorch's variables"));
    return verdict;
}

/* Takes the reference. */
static void adopt(struct mesh *mesh, json_t *verdict)
{
    struct judge *judge = mesh->judge;

    if (judge->suspect && !names_somebody(verdict))
        blame_laggards(mesh, verdict, judge->suspect);

    bool changed = !json_equal(verdict, mesh->verdict);
    bool news = tells_news(verdict, mesh->verdict);

    json_decref(mesh->verdict);
    mesh->verdict = verdict;
    if (field_is(mesh->abort, "by", "verdict"))
        json_object_set(mesh->abort, "exit_code", json_object_get(verdict, "exit_code"));
    if (news) {
        journal_event(mesh->controller, mesh,
                      json_pack("{ss ss sO}", "event", "verdict", "text",
                                field_text(verdict, "headline"), "verdict", verdict));
        journal_mesh_now(mesh);
    }
    if (changed)
        mesh_touch(mesh);
}

static void react(struct mesh *mesh, enum policy_index policy)
{
    struct judge *judge = mesh->judge;
    const json_t *verdict = mesh->verdict;
    char reason[128];

    judge->print_due = judge->print_due || policy != POLICY_IGNORE;
    if (policy == POLICY_ABORT || policy == POLICY_RESTART) {
        snprintf(reason, sizeof(reason), "the mesh was aborted after a %s",
                 field_is(verdict, "kind", "node-loss") ? "node was lost"
                                                        : field_text(verdict, "kind"));
        stop_abort(mesh, "verdict", reason, (int)field_number(verdict, "exit_code"));
    }
    if (mesh->abort || mesh_live_count(mesh) == 0)
        timer_arm_once(judge->print, PRINT_TIMEOUT);
    else
        print(mesh);
}

static void note_first_fault(struct mesh *mesh)
{
    if (!mesh->faulted)
        comment_hurry(mesh->controller);
    mesh->faulted = true;
}

/* Once the mesh is aborted for somebody, what follows is an effect, unless it is a lost node that
 * explains the first failure. */
void judge_pronounce(struct mesh *mesh, json_t *verdict, enum policy_index policy)
{
    if (!verdict || mesh->ended) {
        json_decref(verdict);
        return;
    }
    note_first_fault(mesh);
    if (mesh->abort && names_somebody(mesh->verdict) &&
        !(field_is(verdict, "kind", "node-loss") && !field_is(mesh->verdict, "confidence", "sure")))
        json_decref(verdict);
    else
        adopt(mesh, verdict);
    react(mesh, mesh->passive ? POLICY_IGNORE : policy);
}

void judge_withdraw(struct mesh *mesh, const char *kind, const char *why)
{
    struct judge *judge = mesh->judge;

    if (mesh->abort || !field_is(mesh->verdict, "kind", kind))
        return;
    if (field_is(judge->printed, "kind", kind))
        mesh_say(mesh, "the verdict is withdrawn: %s", why);
    journal_event(mesh->controller, mesh, json_pack("{ss ss}", "event", "withdrawal", "text", why));
    json_decref(mesh->verdict);
    json_decref(judge->suspect);
    judge->suspect = NULL;
    mesh->verdict = verdict_on_deaths(mesh);
    json_decref(judge->printed);
    judge->printed = json_incref(mesh->verdict);
    mesh_touch(mesh);
}

void judge_suspect(struct mesh *mesh, const struct rankset *ranks, const json_t *stack)
{
    struct judge *judge = mesh->judge;

    if (mesh->ended)
        return;
    json_decref(judge->suspect);
    judge->suspect =
        json_pack("{so so?}", "ranks", field_from_ranks(ranks), "stack", json_deep_copy(stack));
    if (mesh->verdict && !names_somebody(mesh->verdict)) {
        adopt(mesh, json_deep_copy(mesh->verdict));
        if (judge->printed)
            react(mesh, POLICY_WARN);
    }
}

void judge_cancel(struct mesh *mesh, int signal)
{
    mesh->judge->cancel_signal = signal;
    timer_arm_once(mesh->judge->gather, GATHER_TIME);
}

void judge_interrupt(struct mesh *mesh)
{
    mesh->judge->interrupted = clock_steady();
}

static void renew_inquest(struct mesh *mesh)
{
    struct judge *judge = mesh->judge;

    inquest_destroy(judge->inquest);
    judge->inquest = must(inquest_create(mesh->started));
    judge->first_failure = 0;
    judge->reacted = false;
}

/* Whether a verdict on the deaths is better than the one that stands. */
static bool improves(const struct mesh *mesh, const json_t *verdict)
{
    const json_t *standing = mesh->verdict;

    if (!standing)
        return true;
    if (field_is(standing, "kind", "failure"))
        return !mesh->judge->inherited || !names_somebody(standing);
    return names_somebody(verdict) && !mesh->abort && !mesh->judge->reacted;
}

/* Returns true while it is worth waiting for the culprit to die too. */
static bool await_culprit(struct mesh *mesh)
{
    struct judge *judge = mesh->judge;
    int64_t left =
        judge->first_failure + settings_number(&mesh->settings, SETTING_GRACE) - clock_steady();

    if (!judge->sampled)
        hangs_sample_survivors(mesh);
    judge->sampled = true;
    if (left > 0)
        timer_arm(judge->gather, left < GATHER_TIME ? left : GATHER_TIME);
    return left > 0;
}

/* Whether the failures so far are nobody's fault, or not ours to judge. */
static bool is_excused(const struct mesh *mesh)
{
    bool stopped =
        mesh->judge->cancel_signal || (mesh->abort && !field_is(mesh->abort, "by", "verdict"));

    /* A rank can answer Ctrl-C, and be reported, before Slurm has signalled its agent. */
    bool interrupted = !mesh->verdict && mesh->judge->interrupted &&
                       llabs(mesh->judge->first_failure - mesh->judge->interrupted) < GATHER_TIME;

    return mesh->passive || interrupted || field_is(mesh->abort, "by", "rank") ||
           (stopped && inquest_only_victims(mesh->judge->inquest));
}

/* Whether the policy has to wait, since the culprit may still be alive. */
static bool is_premature(const struct mesh *mesh, const json_t *verdict, enum policy_index policy)
{
    return !names_somebody(verdict) && !mesh->judge->reacted && policy != POLICY_RESPAWN &&
           mesh_live_count(mesh) > 0 && field_is(mesh->verdict, "kind", "failure");
}

/* A rank that was stopped might have gone on to fail, and so to explain the others. */
static bool all_ended_by_themselves(const struct mesh *mesh)
{
    struct rankset stopped = {0};

    if (mesh_live_count(mesh) > 0)
        return false;
    rankmap_invert(mesh->statuses, gather_stopped, &stopped);

    bool none = stopped.count == 0;

    rankset_clear(&stopped);
    return none;
}

static void decide(struct mesh *mesh, bool last)
{
    struct judge *judge = mesh->judge;
    enum policy_index policy = settings_number(&mesh->settings, SETTING_ON_FAILURE);

    if (all_ended_by_themselves(mesh))
        inquest_close(judge->inquest);

    json_t *verdict = is_excused(mesh) ? NULL : verdict_on_deaths(mesh);

    if (verdict && improves(mesh, verdict))
        adopt(mesh, json_deep_copy(verdict));
    if (verdict && (last || !is_premature(mesh, verdict, policy) || !await_culprit(mesh))) {
        judge->reacted = true;
        react(mesh, policy);
    }
    if (verdict && policy == POLICY_RESPAWN) {
        renew_inquest(mesh);
        json_decref(judge->printed);
        judge->printed = NULL;
    }
    if (judge->cancel_signal && (last || settings_restart(&mesh->settings)))
        stop_abort(mesh, "slurm", "Slurm ended the step", 0);
    json_decref(verdict);
}

static void on_gather(evutil_socket_t fd, short what, void *arg)
{
    decide(arg, false);
}

bool judge_death(struct mesh *mesh, const struct death *death)
{
    struct judge *judge = mesh->judge;
    bool failed = inquest_add(judge->inquest, death);

    if (failed && !judge->first_failure) {
        judge->first_failure = clock_steady();
        note_first_fault(mesh);
    }
    if (judge->first_failure)
        timer_arm_once(judge->gather,
                       settings_number(&mesh->settings, SETTING_ON_FAILURE) == POLICY_RESTART
                           ? RESTART_GATHER_TIME
                           : GATHER_TIME);
    return failed;
}

void judge_conclude(struct mesh *mesh)
{
    decide(mesh, true);
    event_del(mesh->judge->gather);
}

void judge_speak(struct mesh *mesh)
{
    print(mesh);
}

/* A controller that takes over keeps the verdict that it finds. Without one, the Failed ranks whose
 * agents have gone are all the evidence that is left. */
static void attempt_began(struct mesh *mesh)
{
    struct event_base *base = mesh->controller->base;
    struct judge *judge = mesh->judge = must(calloc(1, sizeof(*judge)));

    judge->gather = must(evtimer_new(base, on_gather, mesh));
    judge->print = must(evtimer_new(base, on_print, mesh));
    judge->inherited =
        mesh->verdict && settings_number(&mesh->settings, SETTING_ON_FAILURE) != POLICY_RESPAWN;
    judge->printed = mesh->abort ? NULL : json_incref(mesh->verdict);
    judge->print_due = field_is(mesh->abort, "by", "verdict");
    renew_inquest(mesh);
    for (uint32_t i = 0;
         !mesh->ended && rankmap_count(mesh->statuses, STATUS_FAILED) > 0 && i < mesh->size; i++) {
        const struct rank *rank = &mesh->ranks[i];

        if (mesh_status(mesh, i) == STATUS_FAILED && mesh->nodes[rank->node].done)
            judge_death(mesh, &(struct death){.rank = i,
                                              .node = mesh->nodes[rank->node].name,
                                              .time = rank->ended ? rank->ended : clock_wall(),
                                              .time_error = SECOND,
                                              .unheard = true,
                                              .wait_status = rank->wait_status ? rank->wait_status
                                                                               : W_EXITCODE(1, 0)});
    }
}

static void attempt_freed(struct mesh *mesh)
{
    struct judge *judge = mesh->judge;

    inquest_destroy(judge->inquest);
    timer_free(judge->gather);
    timer_free(judge->print);
    json_decref(judge->suspect);
    json_decref(judge->printed);
    free(judge);
    mesh->judge = NULL;
}

const struct service judge_service = {.attempt_began = attempt_began,
                                      .attempt_freed = attempt_freed};
