/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One round is under way at a time: look at the steps, judge, and perhaps shrink or end the job.
 * Each call of Slurm is a run_ function on the worker, followed by an end_ function on the loop. */
#include "plugin/controller/pool/idle.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/wire/field.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/pool/gate.h"
#include "plugin/controller/pool/script_load.h"
#include "plugin/controller/pool/step_probe.h"
#include "plugin/controller/work_queue.h"
#include "plugin/slurm/allocation.h"
#include "plugin/slurm/job.h"
#include "plugin/slurm/usage.h"

#define LOOKS_PER_LIMIT 4
#define LOOK_INTERVAL_MIN (250 * MILLISECOND)
#define LOOK_INTERVAL_MAX (30 * SECOND)
#define NAMES_SHOWN 8

/* Slurm passes a message on in its own time, and drops it if the job has ended by then. */
#define MESSAGE_HEAD_START_MS 500

#define KEEPS_NODES "the job keeps its idle nodes until all are idle"

/* What a round works with. It is the worker's while a run_ function is under way. */
struct round {
    json_t *busy;    /* the nodes with steps; NULL if any node may be needed */
    json_t *leaving; /* the index of each node to give back */
    struct text staying;
    struct error notice;
    uint32_t first_unknown; /* the lowest number of no step that we know of */
    uint32_t step_count;    /* as a probe has shown it, with that probe; or 0 */
    bool acted;
};

struct idle {
    struct leasing *leasing;
    struct event *timer;
    uint32_t job;
    int64_t limit;
    int64_t all_needed; /* the last time that no node could be spared */
    int64_t any_stepped;
    json_t *stepping; /* the nodes that have had a step since the last look */
    json_t *stepped;  /* for each node, the first look that found its last step gone */
    struct rankset known_steps;
    bool may_lock; /* nothing of ours needs to update the job */
    bool shrinks;
    struct script_load script; /* the worker's */
    struct round round;
};

static void call_slurm(struct idle *idle, void (*run)(void *), void (*end)(void *))
{
    if (work_queue_add(idle->leasing->controller->slurm, run, end, idle) < 0)
        must(NULL);
}

static bool has_missed_steps(const struct round *round)
{
    return round->step_count > round->first_unknown + 1;
}

static void finish_round(struct idle *idle, int64_t wait)
{
    int64_t interval =
        MAX(MIN(idle->limit / LOOKS_PER_LIMIT, LOOK_INTERVAL_MAX), LOOK_INTERVAL_MIN);

    if (idle->round.step_count)
        rankset_add(&idle->known_steps, 0, idle->round.step_count - 1);
    if (has_missed_steps(&idle->round))
        idle->all_needed = clock_steady();
    json_decref(idle->round.busy);
    json_decref(idle->round.leaving);
    text_clear(&idle->round.staying);
    idle->round = (struct round){0};
    timer_arm(idle->timer, MIN(wait, interval));
}

static void tell_user(const struct idle *idle)
{
    struct error line;

    error_set(&line, "mesh: %s", idle->round.notice.text);
    allocation_tell(idle->job, line.text);
}

static void record_notice(const struct idle *idle)
{
    journal_event(idle->leasing->controller, NULL,
                  json_pack("{ss ss}", "event", "idle", "text", idle->round.notice.text));
}

/* A script that works may start a step on any node next. */
static void run_look(void *arg)
{
    struct idle *idle = arg;
    bool works = script_load_works(&idle->script, &idle->leasing->controller->job.identity);

    json_decref(idle->round.busy);
    idle->round.busy = works ? NULL : allocation_busy_nodes(idle->job, NULL);
}

/* Asking each node is dear, so that is done only before the job loses any. */
static void look_again(struct idle *idle)
{
    json_t *shells = usage_shell_nodes(idle->job);

    json_decref(idle->round.busy);
    idle->round.busy = shells ? allocation_busy_nodes(idle->job, NULL) : NULL;
    json_object_update(idle->round.busy, shells);
    json_decref(shells);
}

/* An srun from outside the job does not report its step, which may have fallen between two looks.
 * Nobody knows when or where it ran, so the time of all nodes then starts anew. */
static bool all_steps_are_known(struct idle *idle)
{
    const char *first_node = idle->leasing->controller->job.batch_host;

    idle->round.step_count = (uint32_t)(step_probe(idle->job, first_node) + 1);
    return !has_missed_steps(&idle->round);
}

/* Slurm would kill a step that has started since the look, so it is asked once more. */
static bool leavers_are_still_idle(struct idle *idle)
{
    const char *node;
    json_t *value;

    look_again(idle);
    json_object_foreach(idle->round.busy, node, value) {
        if (json_object_get(idle->round.leaving, node))
            return false;
    }
    return idle->round.busy;
}

static void run_shrink(void *arg)
{
    struct idle *idle = arg;
    struct round *round = &idle->round;
    enum shrinking shrinking = allocation_shrinking();
    struct error notice = round->notice;
    struct error fault;

    if (shrinking == SHRINKING_UNKNOWN || !leavers_are_still_idle(idle))
        return;
    if (shrinking == SHRINKING_LOCKS_JOB && !idle->may_lock) {
        idle->shrinks = false;
        error_set(&round->notice,
                  KEEPS_NODES ": without slurmdbd, Slurm before 24.11 refuses every "
                              "update of a job once it has shrunk");
    } else if (!all_steps_are_known(idle)) {
        return;
    } else if (allocation_shrink(idle->job, text_string(&round->staying), &fault) == 0) {
        round->acted = true;
        idle->shrinks = shrinking == SHRINKING_WORKS;
        if (!idle->shrinks)
            error_set(&round->notice, "%s; this Slurm allows no further update of the job",
                      notice.text);
    } else if (errno == ENOTSUP) {
        idle->shrinks = false;
        error_set(&round->notice, KEEPS_NODES ": %s", fault.text);
    }
    if (round->acted || !idle->shrinks)
        tell_user(idle);
}

static void end_shrink(void *arg)
{
    struct idle *idle = arg;
    struct round *round = &idle->round;
    const char *node;
    json_t *index;

    if (round->acted || !idle->shrinks)
        record_notice(idle);
    json_object_foreach(round->leaving, node, index) {
        if (round->acted)
            ledger_close_node(idle->leasing->ledger, (uint32_t)json_integer_value(index),
                              round->notice.text);
    }
    json_object_update(idle->stepping, round->busy);
    finish_round(idle, NEVER);
    leasing_settle(idle->leasing);
    gate_open(idle->leasing->gate);
}

/* The user has been told, so it is tried until it works. */
static void run_cancel(void *arg)
{
    const struct idle *idle = arg;

    poll(NULL, 0, MESSAGE_HEAD_START_MS);
    while (job_cancel(idle->job, NULL) < 0)
        poll(NULL, 0, LOOK_INTERVAL_MAX / MILLISECOND);
}

static void run_farewell(void *arg)
{
    struct idle *idle = arg;

    look_again(idle);
    idle->round.acted =
        idle->round.busy && json_object_size(idle->round.busy) == 0 && all_steps_are_known(idle);
    if (idle->round.acted)
        tell_user(idle);
}

static void end_farewell(void *arg)
{
    struct idle *idle = arg;

    if (idle->round.acted) {
        record_notice(idle);
        ledger_stop(idle->leasing->ledger, idle->round.notice.text);
        leasing_settle(idle->leasing);
        call_slurm(idle, run_cancel, NULL);
    } else {
        json_object_update(idle->stepping, idle->round.busy);
        finish_round(idle, NEVER);
    }
    gate_open(idle->leasing->gate);
}

static void note_steps(struct idle *idle, int64_t now)
{
    const char *node;
    json_t *value;

    json_object_update(idle->stepping, idle->round.busy);
    json_object_foreach(idle->stepping, node, value) {
        json_object_set_new(idle->stepped, node, json_integer(now));
        idle->any_stepped = now;
    }
    json_object_clear(idle->stepping);
    json_object_update(idle->stepping, idle->round.busy);
}

/* A mesh between attempts may want any node, and one with spares keeps them idle on purpose. The
 * job of a lone srun ends with it anyway. */
static bool meshes_need_all(const struct controller *controller)
{
    for (const struct mesh *mesh = controller->meshes; mesh; mesh = mesh->next) {
        if (mesh->launcher_awaited &&
            (mesh->ended || settings_number(&mesh->settings, SETTING_SPARES) > 0))
            return true;
    }
    return controller->single_srun;
}

/* Sorts the nodes into those that stay and those that leave. Returns when the next will have been
 * idle for long enough, or NEVER if all have been. */
static int64_t sort_nodes(struct idle *idle, int64_t now)
{
    const struct offers *total = ledger_total(idle->leasing->ledger);
    const char *first_node = idle->leasing->controller->job.batch_host;
    int64_t *leased_until = must(calloc(total->count, sizeof(*leased_until)));
    struct round *round = &idle->round;
    int64_t next = NEVER;

    ledger_busy_until(idle->leasing->ledger, leased_until);
    round->leaving = must(json_object());
    for (uint32_t n = 0; n < total->count; n++) {
        const char *node = total->nodes[n].node;
        int64_t stepped = field_number(idle->stepped, node);
        int64_t due = MAX(MAX(stepped, idle->all_needed), MIN(leased_until[n], now)) + idle->limit;

        if (total->nodes[n].closed)
            continue;
        if (due > now)
            next = MIN(next, due);
        if (due > now || strcmp(node, first_node) == 0)
            text_add(&round->staying, "%s%s", round->staying.length ? "," : "", node);
        else
            json_object_set_new(round->leaving, node, json_integer(n));
    }
    free(leased_until);
    return next;
}

static void word_shrink(struct idle *idle)
{
    struct text names = {0};
    size_t count = 0;
    const char *node;
    json_t *value;

    json_object_foreach(idle->round.leaving, node, value) {
        if (count++ < NAMES_SHOWN)
            text_add(&names, "%s%s", names.length ? "," : "", node);
    }
    if (count > NAMES_SHOWN)
        text_add(&names, " and %zu more", count - NAMES_SHOWN);
    error_set(&idle->round.notice, "job %s gave %s back to Slurm: idle for %s (--mesh-idle)",
              idle->leasing->controller->job.label, text_string(&names),
              duration_format(idle->limit).text);
    text_clear(&names);
}

static void end_look(void *arg)
{
    struct idle *idle = arg;
    struct leasing *leasing = idle->leasing;
    struct round *round = &idle->round;
    int64_t now = clock_steady();

    if (!round->busy || !leasing->ledger || meshes_need_all(leasing->controller)) {
        idle->all_needed = now;
        finish_round(idle, NEVER);
        return;
    }
    note_steps(idle, now);
    if (rankset_has(&idle->known_steps, 0))
        round->first_unknown = idle->known_steps.ranges[0].last + 1;

    int64_t next = sort_nodes(idle, now);

    if (next == NEVER && idle->any_stepped + idle->limit <= now) {
        error_set(&round->notice, "job %s ends: it has been idle for %s (--mesh-idle)",
                  leasing->controller->job.label, duration_format(idle->limit).text);
        gate_shut(leasing->gate);
        call_slurm(idle, run_farewell, end_farewell);
    } else if (next != NEVER && idle->shrinks && json_object_size(round->leaving) > 0 &&
               !round->staying.failed) {
        word_shrink(idle);
        gate_shut(leasing->gate);
        call_slurm(idle, run_shrink, end_shrink);
    } else {
        finish_round(idle, next - now);
    }
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct idle *idle = arg;

    gate_refresh(idle->leasing->gate);
    call_slurm(idle, run_look, end_look);
}

struct idle *idle_create(struct leasing *leasing)
{
    struct controller *controller = leasing->controller;
    struct idle *idle = must(malloc(sizeof(*idle)));

    *idle = (struct idle){
        .leasing = leasing,
        .timer = must(evtimer_new(controller->base, on_timer, idle)),
        .job = controller->job.identity.job,
        .limit = settings_number(&controller->settings, SETTING_IDLE),
        .all_needed = clock_steady(),
        .stepping = must(json_object()),
        .stepped = must(json_object()),
        .may_lock = controller->site.comment_interval == 0 &&
                    settings_number(&controller->settings, SETTING_TTL) == 0,
        .shrinks = true,
    };
    finish_round(idle, NEVER);
    return idle;
}

void idle_touch(struct idle *idle, uint32_t step, const char *node)
{
    rankset_add(&idle->known_steps, step, step);
    json_object_set_new(idle->stepping, node, json_true());
}
