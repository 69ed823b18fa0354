/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/sim/invariants.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <utlist.h>

#include "common/wire/field.h"
#include "tests/sim/kernel.h"
#include "tests/sim/slurm.h"

#define RUN_TIMEOUT (10 * MINUTE)
#define EXIT_TIMEOUT (10 * SECOND)

struct sim_run *sim_runs;
struct sim_lease *sim_leases;
bool sim_exercised[INVARIANT_COUNT];

const char *sim_invariant_name(enum invariant invariant)
{
    static const char *const names[INVARIANT_COUNT] = {
        [STATUS_MOVES_FORWARD] = "a status only moves forward",
        [ONE_ATTEMPT_IS_LIVE] = "at most one attempt is live",
        [NO_BLAME_AFTER_CANCEL] = "nobody is blamed after a cancel",
        [NO_VERDICT_WITHOUT_FAULT] = "there is no verdict without a fault",
        [NO_STOP_WITHOUT_POLICY] = "no healthy rank is stopped without a policy",
        [TAKEOVER_KEEPS_VERDICT] = "a take-over loses no verdict",
        [NO_DEVICE_GRANTED_TWICE] = "no device is granted twice",
        [EVERY_RUN_ENDS] = "every run ends",
    };

    return names[invariant];
}

/* Notes that the invariant has been exercised, and fails with the message unless it `holds`. */
__attribute__((format(printf, 3, 4))) static void check(enum invariant invariant, bool holds,
                                                        const char *format, ...)
{
    char message[1024];
    va_list args;

    sim_exercised[invariant] = true;
    if (holds)
        return;
    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    sim_fail("broken: %s: %s", sim_invariant_name(invariant), message);
}

static bool aborts(const struct sim_step *step, enum setting policy)
{
    return settings_policy(&step->run->settings, policy)->aborts;
}

/* The controller calls a node's ranks Unknown after a third of --mesh-lost. A shorter outage must
 * have no effect at all. */
void sim_note_outage(struct sim_step *step, int64_t duration)
{
    step->outage += duration;
    step->lost_node |= step->outage >= settings_number(&step->run->settings, SETTING_LOST) / 3;
}

/* ---- The product's known limits, which docs/testing.md lists ----
 */

/* An agent stops its ranks for lost contact only if it has had contact, and not while it waits for
 * a host that has accepted its connection. */
static bool may_outlive_its_attempt(const struct sim_rank *rank)
{
    return rank->stepd->misses_outage;
}

/* Only the agents see Slurm's signals, and one that is killed forgets them. Slurm's SIGKILL, which
 * kills them all, is known only by one controller's hearing from every node within a second. */
static bool may_miss_cancel(const struct sim_step *step, const json_t *verdict)
{
    bool out_of_reach = step->outage || step->lost_node;

    return step->agent_killed ||
           (step->cancelled && out_of_reach && !*field_text(verdict, "culprit")) ||
           (step->killed_under && (out_of_reach || step->killed_under != sim_current->pid));
}

/* An abort waits neither for lost nodes nor for those that take over 5 s to launch. Their ranks run
 * on their devices until their agents connect. Those of a node that has no agent run until Slurm
 * has acted on their srun's death. */
static bool may_outlive_its_lease(const struct sim_step *step)
{
    return step->lost_node || step->slow_launch || (step->outage && step->ended);
}

/* A verdict is printed a moment before it is stored. Agents repeat their evidence to the next
 * controller, but not that of a rank that has been respawned. */
static bool may_lose_printed_verdict(const struct sim_step *step)
{
    return settings_policy(&step->run->settings, SETTING_ON_FAILURE)->respawns;
}

/* Hang detection pauses while a node is lost. Unless a policy acts on the loss, ranks that wait for
 * that node do so until the job is cancelled, as they would without a mesh. */
static bool may_wait_for_lost_node(const struct sim_run *run)
{
    return *field_text(run->stored, "lost") && !aborts(sim_step_of(run), SETTING_ON_FAILURE) &&
           !settings_restart(&run->settings);
}

/* ---- Ranks and devices ---- */

/* A rank of the step whose process can run, or NULL. */
static const struct sim_rank *find_running(const struct sim_step *step)
{
    for (const struct sim_rank *rank = step->ranks; rank < step->ranks + step->size; rank++) {
        if (sim_is_alive(rank->process) && !rank->process->host->frozen)
            return rank;
    }
    return NULL;
}

static void check_devices(uint32_t devices, const struct sim_run *user,
                          const struct sim_lease *source)
{
    for (const struct sim_lease *lease = sim_leases; lease; lease = lease->next) {
        if (lease != source && lease->devices && sim_now < lease->safe_until)
            check(NO_DEVICE_GRANTED_TWICE, !(devices & lease->devices), "lease %s has them",
                  lease->id);
    }
    for (const struct sim_run *run = sim_runs; run; run = run->next) {
        const struct sim_step *step = sim_step_of(run);

        if (run != user && step && step->devices && !may_outlive_its_lease(step) &&
            find_running(step))
            check(NO_DEVICE_GRANTED_TWICE, !(devices & step->devices), "step %u runs on them",
                  step->id);
    }
}

void sim_check_grant(const struct sim_lease *lease)
{
    if (sim_now < lease->safe_until)
        check_devices(lease->devices, NULL, lease);
}

void sim_check_start(const struct sim_rank *rank)
{
    const struct sim_step *step = rank->step;

    for (uint32_t attempt = 0; attempt < step->attempt; attempt++) {
        const struct sim_rank *old = find_running(step->run->steps[attempt]);

        check(ONE_ATTEMPT_IS_LIVE, !old || may_outlive_its_attempt(old), "%s starts while %s runs",
              rank->process->name, old ? old->process->name : "");
    }
    if (step->devices && !may_outlive_its_lease(step))
        check_devices(step->devices, step->run, step->run->srun.lease);
}

static bool is_stopped_by_user(const struct sim_rank *rank)
{
    const struct sim_run *run = rank->step->run;

    return run->stopped_by_user || rankset_has(&run->stopped_ranks, rank->number) ||
           (run->srun.lease && sim_now >= run->srun.lease->safe_until);
}

static bool is_stopped_by_policy(const struct sim_step *step)
{
    const struct settings *settings = &step->run->settings;
    bool has_deadline =
        settings_number(settings, SETTING_WATCHDOG) || settings_number(settings, SETTING_READY);
    bool acts_on_deadline = aborts(step, SETTING_ON_FAILURE) || aborts(step, SETTING_ON_HANG) ||
                            settings_policy(settings, SETTING_ON_FAILURE)->respawns;

    return (step->failed && aborts(step, SETTING_ON_FAILURE)) ||
           (step->lost_node && (aborts(step, SETTING_ON_FAILURE) || settings_restart(settings))) ||
           (step->stalled && aborts(step, SETTING_ON_HANG)) ||
           (step->stalled && has_deadline && acts_on_deadline);
}

void sim_check_stop(const struct sim_rank *rank)
{
    check(NO_STOP_WITHOUT_POLICY, is_stopped_by_user(rank) || is_stopped_by_policy(rank->step),
          "%s is signalled by its agent", rank->process->name);
}

/* ---- The record ---- */

static struct sim_step *find_step(const json_t *stored)
{
    for (struct sim_run *run = sim_runs; run; run = run->next) {
        for (uint32_t attempt = 0; attempt < run->step_count; attempt++) {
            if (run->steps[attempt]->id == field_number(stored, "step"))
                return run->steps[attempt];
        }
    }
    sim_fail("the record has a step that never was");
}

static void check_status(struct sim_step *step, const json_t *event)
{
    bool acted = step->abort_stored || step->abort_owner == sim_current->pid;
    enum status status = STATUS_NOT_EXIST;
    struct rankset ranks = {0};

    status_parse(field_text(event, "status"), &status);
    rankset_parse(&ranks, field_text(event, "ranks"), NULL);
    for (struct sim_rank *rank = step->ranks; rank < step->ranks + step->size; rank++) {
        if (!rankset_has(&ranks, rank->number))
            continue;

        bool respawned = status == STATUS_INITIALIZING && rank->incarnation > 0;

        check(STATUS_MOVES_FORWARD,
              respawned || status == rank->stored_status ||
                  status_may_follow(rank->stored_status, status, acted),
              "rank %u.%u goes from %s to %s", step->id, rank->number,
              status_name(rank->stored_status), status_name(status));
        rank->stored_status = status;
        rank->stepd->reported |= status != STATUS_UNKNOWN;
    }
    rankset_clear(&ranks);
}

static void check_verdict(const struct sim_step *step, const json_t *verdict)
{
    const char *headline = field_text(verdict, "headline");
    bool failure = field_is(verdict, "kind", "failure");
    bool has_fault = failure                             ? step->failed
                     : field_is(verdict, "kind", "hang") ? step->stalled
                                                         : step->lost_node;
    struct rankset culprit = {0};

    if (failure && may_miss_cancel(step, verdict))
        return;
    check(step->cancelled ? NO_BLAME_AFTER_CANCEL : NO_VERDICT_WITHOUT_FAULT, has_fault, "%s",
          headline);
    /* A rank whose stack stands out is blamed for what it did before any signal. */
    if (failure && !field_is(verdict, "tag", "stalled"))
        rankset_parse(&culprit, field_text(verdict, "culprit"), NULL);
    for (const struct sim_rank *rank = step->ranks; rank < step->ranks + step->size; rank++) {
        if (rank->signalled_by_slurm && !rank->failed)
            check(NO_BLAME_AFTER_CANCEL, !rankset_has(&culprit, rank->number), "%s", headline);
    }
    rankset_clear(&culprit);
}

static void withdraw_verdict(struct sim_step *step)
{
    step->verdict_stored = false;
    step->verdict_printer = 0;
}

static void check_event(const json_t *event)
{
    struct sim_step *step = json_object_get(event, "step") ? find_step(event) : NULL;

    if (!step)
        return;
    if (field_is(event, "event", "status"))
        check_status(step, event);
    else if (field_is(event, "event", "verdict"))
        check_verdict(step, json_object_get(event, "verdict"));
    else if (field_is(event, "event", "abort"))
        step->abort_owner = sim_current->pid;
    else if (field_is(event, "event", "withdrawal"))
        withdraw_verdict(step);
}

/* Traces the fields of a stored object from one key up to another, since the rest is noise. */
static void trace_part(const char *verb, const char *text, const char *from, const char *to)
{
    const char *start = strstr(text, from);
    const char *end = start ? strstr(start, to) : NULL;

    if (!end)
        sim_fail("the record lacks %s or %s: %s", from, to, text);
    sim_trace("%s %.*s", verb, (int)(end - start), start);
}

static void on_events(const char *lines)
{
    for (const char *end; (end = strchr(lines, '\n')); lines = end + 1) {
        json_t *event = json_loadb(lines, (size_t)(end - lines), 0, NULL);

        trace_part("appends", lines, "\"event\"", ",\"version\"");
        check_event(event);
        json_decref(event);
    }
}

static void check_attempt(const json_t *attempt, bool is_last)
{
    struct sim_step *step = find_step(attempt);
    const json_t *verdict = json_object_get(attempt, "verdict");

    if (!is_last)
        check(ONE_ATTEMPT_IS_LIVE, field_seconds(attempt, "ended"),
              "step %u is stored as running after the next has begun", step->id);
    if (step->verdict_stored && step->verdict_owner != sim_current->pid)
        check(TAKEOVER_KEEPS_VERDICT, json_is_object(verdict), "step %u had one", step->id);
    if (json_is_object(verdict))
        check_verdict(step, verdict);
    if (json_is_object(verdict) && !step->verdict_stored)
        step->verdict_owner = sim_current->pid;
    step->verdict_stored = json_is_object(verdict);
    step->abort_stored = json_is_object(json_object_get(attempt, "abort"));
}

static void on_document(const char *text)
{
    json_t *document = json_loads(text, 0, NULL);
    json_t *attempts = json_object_get(document, "attempts");
    struct sim_step *step = find_step(document);

    trace_part("stores", text, "\"step\"", ",\"started\"");
    if (step->closed)
        sim_fail("step %u is stored again after its mesh was closed", step->id);
    for (size_t i = 0; i < json_array_size(attempts); i++)
        check_attempt(json_array_get(attempts, i), i + 1 == json_array_size(attempts));
    step->closed = !json_object_get(document, "resume");
    json_decref(step->run->stored);
    step->run->stored = document;
}

void sim_watch_record(void)
{
    sim_job.on_events = on_events;
    sim_job.on_document = on_document;
}

void sim_note_print(struct sim_step *step, const char *lines)
{
    /* What the last attempt's srun was too early to print comes when the next one connects. */
    if (!step->launched && step->attempt > 0)
        step = step->run->steps[step->attempt - 1];
    if (strstr(lines, "the verdict is withdrawn"))
        step->verdict_printer = 0;
    else if (strstr(lines, "more with `smesh status"))
        step->verdict_printer = sim_job.controller->pid;
}

/* ---- The end ---- */

static void wait_for_srun(const struct sim_run *run)
{
    for (int64_t deadline = sim_now + RUN_TIMEOUT; !run->ended && sim_step(deadline);)
        continue;
}

void sim_await_end(struct sim_run *run)
{
    wait_for_srun(run);
    if (!run->ended && may_wait_for_lost_node(run)) {
        sim_scancel(run);
        wait_for_srun(run);
    }
    check(EVERY_RUN_ENDS, run->ended, "the srun of %s still runs", run->name);
}

static void check_final_record(const struct sim_run *run)
{
    const struct sim_step *last = sim_step_of(run);

    if (!last || !last->launched)
        return;
    check(EVERY_RUN_ENDS, run->stored && !field_is(run->stored, "state", "running"),
          "%s is not stored as ended", run->name);
    for (uint32_t attempt = 0; attempt < run->step_count; attempt++) {
        const struct sim_step *step = run->steps[attempt];

        sim_exercised[NO_BLAME_AFTER_CANCEL] |= step->cancelled && !step->failed;
        if (step->verdict_printer && step->verdict_printer != sim_job.controller->pid &&
            !may_lose_printed_verdict(step))
            check(TAKEOVER_KEEPS_VERDICT, step->verdict_stored,
                  "srun has printed one for step %u, and the record has none", step->id);
    }
}

void sim_end_job(void)
{
    for (struct sim_run *run = sim_runs; run; run = run->next)
        sim_await_end(run);
    sim_need_controller();
    sim_signal(sim_job.controller, SIGCONT);
    sim_exit(sim_job.script, 0);
    for (int64_t deadline = sim_now + EXIT_TIMEOUT;
         !sim_job.controller->dead && sim_step(deadline);)
        continue;
    check(EVERY_RUN_ENDS, sim_job.controller->dead, "the controller outlives its job");
    for (const struct sim_run *run = sim_runs; run; run = run->next)
        check_final_record(run);
}
