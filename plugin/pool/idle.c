/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/pool/idle.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/wire/field.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/worker.h"
#include "plugin/pool/gate.h"
#include "plugin/slurm/allocation.h"

#define LOOKS_PER_LIMIT 4
#define LOOK_INTERVAL_MIN (250 * MILLISECOND)
#define LOOK_INTERVAL_MAX (30 * SECOND)

/* Slurm passes a message on in its own time, and drops it if the job has ended by then. */
#define MESSAGE_HEAD_START_MS 500

/* One errand to Slurm. The worker owns it until it is done. */
struct errand {
    enum {
        LOOK,
        SHRINK,
        END
    } aim;
    uint32_t job;
    json_t *leaving; /* the keys are the nodes to give back */
    struct text keep;
    bool may_lock; /* nothing of ours will need to update the job again */
    struct error notice;

    json_t *busy; /* the nodes with steps, or NULL if Slurm did not say */
    bool done;
    bool last; /* there will be no other shrink */
};

struct idle {
    struct leasing *leasing;
    struct event *timer;
    int64_t limit;
    int64_t born;
    json_t *stepping; /* the nodes that have had a step since the last look */
    json_t *stepped;  /* for each node, the first look that found its last step gone */
    int64_t any_stepped;
    bool shrinks;
    struct errand errand;
};

static bool overlap(json_t *a, const json_t *b)
{
    const char *key;
    json_t *value;

    json_object_foreach(a, key, value) {
        if (json_object_get(b, key))
            return true;
    }
    return false;
}

static void shrink(struct errand *errand, enum shrinking shrinking)
{
    struct error notice = errand->notice;
    struct error fault;

    errand->last = shrinking == SHRINKING_LOCKS_JOB;
    if (errand->last && !errand->may_lock) {
        error_set(&errand->notice,
                  "mesh: the job keeps its idle nodes until all are idle: without slurmdbd, Slurm "
                  "before 24.11 refuses every update of a job once it has shrunk");
    } else if (allocation_shrink(errand->job, text_string(&errand->keep), &fault) == 0) {
        errand->done = true;
        if (errand->last)
            error_set(&errand->notice, "%s; this Slurm allows no further update of the job",
                      notice.text);
    } else if (errno == ENOTSUP) {
        errand->last = true;
        error_set(&errand->notice, "mesh: the job keeps its idle nodes until all are idle: %s",
                  fault.text);
    }
    if (errand->done || errand->last)
        allocation_tell(errand->job, errand->notice.text);
}

/* Looks at the steps once more just before it acts, since Slurm would kill one that it found. */
static void run_errand(void *arg)
{
    struct errand *errand = &((struct idle *)arg)->errand;
    enum shrinking shrinking = errand->aim == SHRINK ? allocation_shrinking() : SHRINKING_UNKNOWN;

    errand->busy = allocation_busy_nodes(errand->job, NULL);
    if (!errand->busy)
        return;
    if (shrinking != SHRINKING_UNKNOWN && !overlap(errand->leaving, errand->busy))
        shrink(errand, shrinking);
    if (errand->aim == END && json_object_size(errand->busy) == 0) {
        allocation_tell(errand->job, errand->notice.text);
        poll(NULL, 0, MESSAGE_HEAD_START_MS);
        errand->done = true;
    }
}

static void cancel_job(void *arg)
{
    struct errand *errand = &((struct idle *)arg)->errand;

    errand->done = allocation_cancel(errand->job, NULL) == 0;
}

static void on_cancelled(void *arg);

static void start_cancel(void *arg)
{
    struct idle *idle = arg;

    worker_add(idle->leasing->controller->slurm, cancel_job, on_cancelled, idle);
}

/* The user has been told, so it is tried until it works. */
static void on_cancelled(void *arg)
{
    struct idle *idle = arg;

    if (!idle->errand.done)
        timer_arm(idle->timer, LOOK_INTERVAL_MAX);
}

static void note_steps(struct idle *idle, json_t *busy, int64_t now)
{
    const char *node;
    json_t *value;

    json_object_update(idle->stepping, busy);
    json_object_foreach(idle->stepping, node, value) {
        json_object_set_new(idle->stepped, node, json_integer(now));
        idle->any_stepped = now;
    }
    json_object_clear(idle->stepping);
    json_object_update(idle->stepping, busy);
}

/* A mesh that is between attempts may want any node, and one with spares keeps them idle on
 * purpose. */
static bool meshes_need_all(const struct controller *controller)
{
    for (const struct mesh *mesh = controller->meshes; mesh; mesh = mesh->next) {
        if (mesh->launcher_awaited && (mesh->size == 0 || mesh->ended ||
                                       settings_number(&mesh->settings, SETTING_SPARES) > 0))
            return true;
    }
    return false;
}

static void describe_shrink(struct idle *idle)
{
    struct text names = {0};
    const char *node;
    json_t *value;
    size_t shown = 0;

    json_object_foreach(idle->errand.leaving, node, value) {
        if (shown++ < 8)
            text_add(&names, "%s%s", names.length ? "," : "", node);
    }
    if (shown > 8)
        text_add(&names, " and %zu more", shown - 8);
    error_set(&idle->errand.notice, "mesh: job %s gave %s back to Slurm: idle for %s (--mesh-idle)",
              idle->leasing->controller->job.label, text_string(&names),
              duration_format(idle->limit).text);
    text_clear(&names);
}

/* Sorts the nodes into those to keep and those to give back. Returns when the next of those that
 * are kept will have been idle long enough, or 0 if all have been. */
static int64_t sort_nodes(struct idle *idle, const int64_t *leased_until, int64_t now)
{
    const struct offers *total = ledger_total(idle->leasing->ledger);
    const char *home = idle->leasing->controller->job.batch_host;
    int64_t next = 0;

    for (uint32_t n = 0; n < total->count; n++) {
        const char *node = total->nodes[n].node;
        int64_t stepped = field_number(idle->stepped, node);
        int64_t due = MAX(MAX(stepped, idle->born), MIN(leased_until[n], now)) + idle->limit;

        if (total->nodes[n].closed)
            continue;
        if (due > now)
            next = next ? MIN(next, due) : due;
        if (due > now || strcmp(node, home) == 0)
            text_add(&idle->errand.keep, "%s%s", idle->errand.keep.length ? "," : "", node);
        else
            json_object_set_new(idle->errand.leaving, node, json_integer(n));
    }
    return next;
}

static void on_errand_done(void *arg);

static void send_errand(struct idle *idle)
{
    if (worker_add(idle->leasing->controller->slurm, run_errand, on_errand_done, idle) < 0)
        on_errand_done(idle);
}

static int64_t look_interval(const struct idle *idle)
{
    return MAX(MIN(idle->limit / LOOKS_PER_LIMIT, LOOK_INTERVAL_MAX), LOOK_INTERVAL_MIN);
}

static void decide(struct idle *idle, int64_t now)
{
    struct leasing *leasing = idle->leasing;
    struct errand *errand = &idle->errand;
    int64_t *leased_until = calloc(ledger_total(leasing->ledger)->count, sizeof(*leased_until));
    int64_t next = now + look_interval(idle);

    if (meshes_need_all(leasing->controller))
        idle->born = now;
    if (leased_until) {
        ledger_busy_until(leasing->ledger, leased_until);
        next = sort_nodes(idle, leased_until, now);
        free(leased_until);
    }
    if (next == 0 && idle->any_stepped + idle->limit <= now) {
        errand->aim = END;
        error_set(&errand->notice, "mesh: job %s ends: it has been idle for %s (--mesh-idle)",
                  leasing->controller->job.label, duration_format(idle->limit).text);
    } else if (next != 0 && idle->shrinks && json_object_size(errand->leaving) > 0 &&
               !errand->keep.failed) {
        errand->aim = SHRINK;
        describe_shrink(idle);
    } else {
        timer_arm(idle->timer, next ? MIN(next - now, look_interval(idle)) : look_interval(idle));
        return;
    }
    gate_shut(leasing->gate);
    send_errand(idle);
}

static void record_outcome(struct idle *idle)
{
    struct leasing *leasing = idle->leasing;
    struct errand *errand = &idle->errand;
    const char *text = errand->notice.text + strlen("mesh: ");
    const char *node;
    json_t *index;

    if (errand->done || errand->last)
        journal_event(leasing->controller, NULL,
                      json_pack("{ss ss}", "event", "idle", "text", text));
    if (errand->done && errand->aim == END) {
        ledger_stop(leasing->ledger, text);
        journal_flush(leasing->controller, start_cancel, idle);
    } else if (errand->done) {
        json_object_foreach(errand->leaving, node, index)
            ledger_close_node(leasing->ledger, (uint32_t)json_integer_value(index), text);
    }
    idle->shrinks &= !errand->last;
    leasing_settle(leasing);
    gate_open(leasing->gate);
}

static void on_errand_done(void *arg)
{
    struct idle *idle = arg;
    struct errand *errand = &idle->errand;
    bool may_decide = errand->aim == LOOK && errand->busy && idle->leasing->ledger;
    int64_t now = clock_steady();

    if (errand->busy)
        note_steps(idle, errand->busy, now);
    if (errand->aim != LOOK)
        record_outcome(idle);
    json_decref(errand->busy);
    json_object_clear(errand->leaving);
    text_clear(&errand->keep);
    errand->busy = NULL;
    if (errand->aim == END && errand->done)
        return;
    errand->aim = LOOK;
    errand->done = errand->last = false;
    if (may_decide)
        decide(idle, now);
    else
        timer_arm(idle->timer, look_interval(idle));
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct idle *idle = arg;

    if (idle->errand.aim == END) {
        start_cancel(idle);
        return;
    }
    gate_refresh(idle->leasing->gate);
    json_object_clear(idle->errand.leaving);
    text_clear(&idle->errand.keep);
    send_errand(idle);
}

struct idle *idle_create(struct leasing *leasing)
{
    struct controller *controller = leasing->controller;
    struct idle *idle = malloc(sizeof(*idle));

    if (!idle)
        return NULL;
    *idle = (struct idle){
        .leasing = leasing,
        .timer = evtimer_new(controller->base, on_timer, idle),
        .limit = settings_number(&controller->settings, SETTING_IDLE),
        .born = clock_steady(),
        .stepping = json_object(),
        .stepped = json_object(),
        .shrinks = true,
        .errand = {.job = controller->job.identity.job,
                   .leaving = json_object(),
                   .may_lock = controller->site.comment_interval == 0 &&
                               settings_number(&controller->settings, SETTING_TTL) == 0},
    };
    if (!idle->timer || !idle->stepping || !idle->stepped || !idle->errand.leaving) {
        idle_destroy(idle);
        return NULL;
    }
    timer_arm(idle->timer, look_interval(idle));
    return idle;
}

void idle_destroy(struct idle *idle)
{
    if (!idle)
        return;
    timer_free(idle->timer);
    json_decref(idle->stepping);
    json_decref(idle->stepped);
    json_decref(idle->errand.leaving);
    text_clear(&idle->errand.keep);
    free(idle);
}

void idle_touch(struct idle *idle, const char *node)
{
    json_object_set_new(idle->stepping, node, json_true());
}
