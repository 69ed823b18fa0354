/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Turns an attempt's evidence into its verdict, and applies the policy.
 *
 * A crash is judged a short while after its first failure, when the exits that it causes are in. If
 * only victims have exited by then, the culprit is still alive, and gets the grace period to exit.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "common/hang/diagnosis.h"
#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/text/prefix.h"
#include "common/verdict/failure_set.h"
#include "common/wire/collective.h"
#include "plugin/controller/attempt.h"
#include "plugin/controller/comment.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/verdict_printer.h"

#define GATHER_TIME (250 * MILLISECOND)

/* A restart should be quick, and its verdict can still improve until the ranks have stopped. */
#define RESTART_GATHER_TIME (100 * MILLISECOND)

struct decision {
    struct failure_set *failures;
    struct event *gather;
    int64_t first_failure; /* on the steady clock; 0 if none */
    bool inherited;        /* the verdict is from an earlier controller, which knew more */
    bool sampled;          /* the survivors' stacks have been asked for */
    bool policy_applied;   /* to these failures */
    bool cancelled;        /* a signal from Slurm has ended some rank */
    bool stderr_lost;      /* a take-over lost a failed rank's stderr, so it may be a victim */
    int64_t interrupted;   /* when an agent last reported SIGINT, or 0 */

    struct rankset stalled; /* from the latest EVIDENCE_STALL */
    json_t *stalled_stack;
};

static const struct policy *on_failure(const struct mesh *mesh)
{
    return settings_policy(&mesh->settings, SETTING_ON_FAILURE);
}

/* Whether ranks have been stopped for the verdict. It then stands against what that causes. */
static bool verdict_is_acted_on(const struct mesh *mesh)
{
    return mesh->abort.by != ABORT_NONE;
}

/* Does to the ranks what a row of common/options/policy.h asks for, about the mesh's verdict. It is
 * called again whenever more evidence has come in. */
static void run_actions(struct mesh *mesh, const struct policy *policy, const char *reason)
{
    if (policy->aborts)
        attempt_abort(mesh, ABORT_BY_VERDICT, reason, mesh->verdict->exit_code);
}

static void apply_policy(struct mesh *mesh, const struct policy *policy)
{
    static const char *const reasons[] = {
        [VERDICT_FAILURE] = "the mesh was aborted after a failure",
        [VERDICT_HANG] = "the mesh was aborted after a hang",
        [VERDICT_NODE_LOSS] = "the mesh was aborted after a node was lost",
    };

    if (mesh->passive)
        return;
    run_actions(mesh, policy, reasons[mesh->verdict->kind]);
    if (policy->prints)
        verdict_printer_request(mesh);
}

/* Makes `verdict`, which it takes, the mesh's. */
static void set_verdict(struct mesh *mesh, struct verdict *verdict)
{
    struct decision *decision = mesh->services.decision;

    if (decision->stalled.count > 0 && !verdict_has_culprit(verdict)) {
        struct text nodes = {0};

        mesh_name_nodes(mesh, &decision->stalled, &nodes);
        evidence_blame_stall(verdict, &(struct evidence){.ranks = &decision->stalled,
                                                         .nodes = text_string(&nodes),
                                                         .stack = decision->stalled_stack});
        text_clear(&nodes);
    }

    bool changed = !verdict_equal(verdict, mesh->verdict);
    bool is_event = verdict_differs(verdict, mesh->verdict);

    verdict_destroy(mesh->verdict);
    mesh->verdict = verdict;
    if (mesh->abort.by == ABORT_BY_VERDICT)
        mesh->abort.exit_code = verdict->exit_code;
    if (is_event) {
        journal_event(mesh->controller, mesh,
                      json_pack("{ss ss so}", "event", "verdict", "text",
                                text_string(&verdict->headline), "verdict",
                                verdict_encode(verdict)));
        journal_mesh_now(mesh);
    }
    if (changed)
        mesh_touch(mesh);
}

static void note_fault(struct mesh *mesh)
{
    if (!mesh->faulted)
        comment_write_soon(mesh->controller);
    mesh->faulted = true;
}

/* The rank that libsmesh's error in these lines of stderr says has ended, or RANK_NONE. */
static uint32_t find_ended_rank(const json_t *lines)
{
    for (size_t i = json_array_size(lines); i-- > 0;) {
        char *at = strstr(json_string_value(json_array_get(lines, i)), COLLECTIVE_BROKEN_BY);
        unsigned long rank = at ? strtoul(at + strlen(COLLECTIVE_BROKEN_BY), &at, 10) : RANK_NONE;

        if (rank < RANK_NONE && starts_with(at, COLLECTIVE_RANK_ENDED))
            return (uint32_t)rank;
    }
    return RANK_NONE;
}

/* If most ranks have finished, it is rather the victims that called one collective too many. */
static void blame_early_exit(const struct mesh *mesh, struct verdict *verdict)
{
    uint32_t rank = find_ended_rank(verdict->tail);
    struct rankset finished = mesh_finished_ranks(mesh);

    if (rankset_has(&finished, rank) && rankset_size(&finished) <= mesh->size / 2)
        evidence_blame_early_exit(verdict, rank, mesh->nodes[mesh->ranks[rank].node].name);
    rankset_clear(&finished);
}

static bool lacks_torch_variables(const struct verdict *verdict)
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
        if (strstr(text_string(&verdict->error), phrases[i]))
            return true;
    }
    return false;
}

/* A new verdict, or NULL if no rank has failed. */
static struct verdict *verdict_on_exits(const struct mesh *mesh)
{
    struct verdict *verdict = failure_set_verdict(mesh->services.decision->failures);

    if (verdict && !verdict_has_culprit(verdict))
        blame_early_exit(mesh, verdict);
    if (verdict && lacks_torch_variables(verdict) &&
        settings_number(&mesh->settings, SETTING_ENV) == RANK_ENV_NONE)
        json_array_insert_new(
            verdict->notes, 0,
            json_string("add --mesh-env=torch to give ranks PyTorch's variables"));
    return verdict;
}

static void reset_failures(struct mesh *mesh)
{
    struct decision *decision = mesh->services.decision;

    failure_set_destroy(decision->failures);
    decision->failures = must(failure_set_create(mesh->started));
    decision->first_failure = 0;
    decision->policy_applied = decision->stderr_lost = false;
}

/* Whether a verdict on the exits is better than the current one. */
static bool improves(const struct mesh *mesh, const struct verdict *verdict)
{
    const struct decision *decision = mesh->services.decision;

    if (!mesh->verdict)
        return true;
    if (mesh->verdict->kind == VERDICT_FAILURE)
        return (!decision->inherited || !verdict_has_culprit(mesh->verdict)) &&
               (!decision->stderr_lost || verdict->confidence == CONFIDENCE_SURE);
    return verdict_has_culprit(verdict) && !verdict_is_acted_on(mesh) && !decision->policy_applied;
}

/* Whether the failures so far are nobody's fault, or not ours to judge. */
static bool is_excused(const struct mesh *mesh)
{
    const struct decision *decision = mesh->services.decision;
    bool stopped = decision->cancelled || (mesh->abort.by && mesh->abort.by != ABORT_BY_VERDICT);
    /* A rank can exit on Ctrl-C, and be reported, before Slurm has signalled its agent. */
    bool interrupted = !mesh->verdict && decision->interrupted &&
                       llabs(decision->first_failure - decision->interrupted) < GATHER_TIME;

    return mesh->passive || interrupted || mesh->abort.by == ABORT_BY_RANK ||
           (decision->cancelled && decision->stderr_lost) ||
           (stopped && failure_set_only_victims(decision->failures));
}

/* Returns true while the policy has to wait, since the culprit may still be alive. */
static bool await_culprit(struct mesh *mesh, const struct verdict *verdict)
{
    struct decision *decision = mesh->services.decision;
    int64_t left =
        decision->first_failure + settings_number(&mesh->settings, SETTING_GRACE) - clock_steady();

    if (verdict_has_culprit(verdict) || decision->policy_applied || on_failure(mesh)->respawns ||
        mesh->state == ATTEMPT_CONCLUDING || mesh_live_count(mesh) == 0 ||
        !verdict_is(mesh->verdict, VERDICT_FAILURE))
        return false;
    if (!decision->sampled)
        SERVICES_CALL(mesh->controller, culprit_wanted, mesh);
    decision->sampled = true;
    if (left > 0)
        timer_arm(decision->gather, MIN(left, GATHER_TIME));
    return left > 0;
}

/* A rank that was stopped might have gone on to fail, and so to explain the others. */
static bool all_ended_by_themselves(const struct mesh *mesh)
{
    if (mesh_live_count(mesh) > 0)
        return false;

    struct rankset stopped = mesh_stopped_ranks(mesh);
    bool none = stopped.count == 0;

    rankset_clear(&stopped);
    return none;
}

/* After a take-over, a stored failure may be a victim's, which a reconnecting agent can show. */
static bool awaits_agents(const struct mesh *mesh)
{
    bool any_away = false;

    MESH_EACH_NODE(mesh, node)
        any_away |= node->joined && !node->done && !node->agent && node->liveness == NODE_ALIVE;
    return any_away && mesh->services.decision->stderr_lost && mesh->state < ATTEMPT_CONCLUDING;
}

static void judge_exits(struct mesh *mesh)
{
    struct decision *decision = mesh->services.decision;

    event_del(decision->gather);
    if (awaits_agents(mesh)) {
        timer_arm(decision->gather, GATHER_TIME);
        return;
    }
    if (all_ended_by_themselves(mesh))
        failure_set_close(decision->failures);

    struct verdict *verdict = is_excused(mesh) ? NULL : verdict_on_exits(mesh);

    if (verdict && improves(mesh, verdict))
        set_verdict(mesh, must(verdict_copy(verdict)));
    if (verdict && !await_culprit(mesh, verdict)) {
        decision->policy_applied = true;
        apply_policy(mesh, on_failure(mesh));
    }
    if (verdict && on_failure(mesh)->respawns) {
        reset_failures(mesh);
        verdict_printer_set_last(mesh, NULL);
    }
    if (decision->cancelled &&
        (mesh->state == ATTEMPT_CONCLUDING || settings_restart(&mesh->settings)))
        attempt_abort(mesh, ABORT_BY_SLURM, "Slurm ended the step", 0);
    verdict_destroy(verdict);
}

static void add_exit(struct mesh *mesh, const struct rank_exit *exit)
{
    struct decision *decision = mesh->services.decision;

    if (failure_set_add(decision->failures, exit) && !decision->first_failure) {
        decision->first_failure = clock_steady();
        note_fault(mesh);
    }
    if (decision->first_failure)
        timer_arm_once(decision->gather,
                       on_failure(mesh)->restarts ? RESTART_GATHER_TIME : GATHER_TIME);
}

static void set_stalled(struct decision *decision, const struct evidence *stall)
{
    rankset_clear(&decision->stalled);
    json_decref(decision->stalled_stack);
    decision->stalled_stack = stall ? json_deep_copy(stall->stack) : NULL;
    if (stall)
        rankset_add_set(&decision->stalled, stall->ranks);
}

static void add_stall(struct mesh *mesh, const struct evidence *stall)
{
    set_stalled(mesh->services.decision, stall);
    if (!mesh->verdict || verdict_has_culprit(mesh->verdict))
        return;
    set_verdict(mesh, must(verdict_copy(mesh->verdict)));
    if (verdict_printer_last(mesh))
        verdict_printer_request(mesh);
}

/* Takes a verdict that does not rest on exits. Once ranks have been stopped for a culprit, such a
 * verdict is only an effect, unless it is a lost node that explains the first failure. */
static void propose(struct mesh *mesh, struct verdict *verdict)
{
    const struct policy *policy = verdict_policy(verdict, &mesh->settings);

    note_fault(mesh);
    if (verdict_is_acted_on(mesh) && verdict_has_culprit(mesh->verdict) &&
        (verdict->kind != VERDICT_NODE_LOSS || mesh->verdict->confidence == CONFIDENCE_SURE))
        verdict_destroy(verdict);
    else
        set_verdict(mesh, verdict);
    apply_policy(mesh, policy);
}

/* Ranks that wait for one that has crashed hang and miss their deadlines, and it stays to blame. */
static bool has_crashed(const struct mesh *mesh)
{
    return verdict_is(mesh->verdict, VERDICT_FAILURE) &&
           rankmap_count(mesh->statuses, STATUS_FAILED) > 0;
}

static void add_deadline(struct mesh *mesh, const struct evidence *missed)
{
    if (has_crashed(mesh) && verdict_has_culprit(mesh->verdict))
        apply_policy(mesh, verdict_deadline_policy(&mesh->settings));
    else
        propose(mesh, must(evidence_deadline(missed, mesh_live_count(mesh), mesh_age(mesh))));
}

static void add_no_progress(struct mesh *mesh, struct evidence hang)
{
    if (has_crashed(mesh)) {
        const struct policy *policy = settings_policy(&mesh->settings, SETTING_ON_HANG);
        char reason[128];

        snprintf(reason, sizeof(reason), "hang: no progress for %s since the failure",
                 duration_format(hang.duration).text);
        mesh_print(mesh, "%s; %s the other ranks", reason,
                   policy->aborts ? "stopping" : "--mesh-on-failure=abort would have stopped");
        run_actions(mesh, policy, reason);
        return;
    }

    struct diagnosis diagnosis = diagnosis_make(hang.samples, rankset_size(hang.ranks));
    struct text nodes = {0};

    mesh_name_nodes(mesh, &diagnosis.culprit, &nodes);
    hang.nodes = text_string(&nodes);
    propose(mesh, must(diagnosis_verdict(&diagnosis, &hang, mesh_age(mesh))));
    rankset_clear(&diagnosis.culprit);
    text_clear(&nodes);
}

static bool is_withdrawn_by(const struct verdict *verdict, enum evidence_kind kind)
{
    if (kind == EVIDENCE_NODE_LOST)
        return verdict_is(verdict, VERDICT_NODE_LOSS);
    return verdict_is(verdict, VERDICT_HANG) &&
           (kind == EVIDENCE_NO_PROGRESS || !verdict_rests_on(verdict, EVIDENCE_NO_PROGRESS));
}

static void withdraw(struct mesh *mesh, const struct evidence *evidence)
{
    if (verdict_is_acted_on(mesh) || !is_withdrawn_by(mesh->verdict, evidence->kind))
        return;
    if (verdict_is(verdict_printer_last(mesh), mesh->verdict->kind))
        mesh_print(mesh, "the verdict is withdrawn: %s", evidence->withdrawn);
    journal_event(mesh->controller, mesh,
                  json_pack("{ss ss}", "event", "withdrawal", "text", evidence->withdrawn));
    set_stalled(mesh->services.decision, NULL);
    verdict_destroy(mesh->verdict);
    mesh->verdict = is_excused(mesh) ? NULL : verdict_on_exits(mesh);
    verdict_printer_set_last(mesh, mesh->verdict);
    mesh_touch(mesh);
}

static void on_evidence(struct mesh *mesh, const struct evidence *evidence)
{
    struct decision *decision = mesh->services.decision;

    if (evidence->withdrawn) {
        withdraw(mesh, evidence);
        return;
    }
    switch (evidence->kind) {
    case EVIDENCE_EXIT:
        add_exit(mesh, evidence->exit);
        break;
    case EVIDENCE_STALL:
        add_stall(mesh, evidence);
        break;
    case EVIDENCE_DEADLINE:
        add_deadline(mesh, evidence);
        break;
    case EVIDENCE_NO_PROGRESS:
        add_no_progress(mesh, *evidence);
        break;
    case EVIDENCE_NODE_LOST:
        propose(mesh, must(evidence_node_loss(evidence, mesh_age(mesh))));
        break;
    case EVIDENCE_CANCEL:
        decision->cancelled = true;
        timer_arm_once(decision->gather, GATHER_TIME);
        break;
    case EVIDENCE_INTERRUPT:
        decision->interrupted = clock_steady();
        break;
    }
}

/* After a take-over, what the record says of a Failed rank stands in for its agent's report: at
 * once for the nodes that are `done`, and at the end for others whose agents never came back. */
static void add_stored_failures(struct mesh *mesh, bool done)
{
    struct decision *decision = mesh->services.decision;
    struct rankvalue value;

    for (uint32_t i = 0; mesh->controller->epoch > 1 && rankmap_get(mesh->statuses, i, &value);
         i++) {
        const struct rank *rank = &mesh->ranks[i];
        struct rank_exit exit = {
            .rank = i,
            .node = mesh->nodes[rank->node].name,
            .time = rank->ended ? rank->ended : clock_wall(),
            .time_error = SECOND,
            .wait_status = rank->wait_status ? rank->wait_status : W_EXITCODE(1, 0),
            .stderr_unseen = true,
        };

        if (value.message && starts_with(value.message, ENDED_BY_SLURM))
            decision->cancelled = true;
        if (value.status == STATUS_FAILED && !rank->exit_known &&
            mesh->nodes[rank->node].done == done) {
            decision->stderr_lost = true;
            add_exit(mesh, &exit);
        }
    }
}

/* A controller that takes over keeps the verdict that it finds. */
static void attempt_began(struct mesh *mesh)
{
    struct decision *decision = mesh->services.decision = attempt_alloc(mesh, sizeof(*decision));

    decision->gather = attempt_timer(mesh, judge_exits);
    decision->inherited = mesh->verdict && !on_failure(mesh)->respawns;
    reset_failures(mesh);
    if (!attempt_has_ended(mesh))
        add_stored_failures(mesh, true);
}

static void attempt_conclude(struct mesh *mesh)
{
    add_stored_failures(mesh, false);
    judge_exits(mesh);
}

static void attempt_freed(struct mesh *mesh)
{
    struct decision *decision = mesh->services.decision;

    failure_set_destroy(decision->failures);
    set_stalled(decision, NULL);
}

const struct service decision_service = {
    .attempt_began = attempt_began,
    .attempt_conclude = attempt_conclude,
    .attempt_freed = attempt_freed,
    .evidence = on_evidence,
};
