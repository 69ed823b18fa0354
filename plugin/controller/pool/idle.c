/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One check runs at a time: poll the steps, decide, and perhaps shrink or cancel the job. Each call
 * to Slurm is a run_ function on the work queue, followed by an end_ function on the loop. */
#include "plugin/controller/pool/idle.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/os/clock.h"
#include "common/os/spawn.h"
#include "common/os/timer.h"
#include "common/text/prefix.h"
#include "common/wire/field.h"
#include "plugin/controller/attempt.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/pool/alloc_sync.h"
#include "plugin/controller/pool/schedule.h"
#include "plugin/controller/script_activity.h"
#include "plugin/controller/work_queue.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/allocation.h"
#include "plugin/slurm/job.h"
#include "plugin/slurm/step.h"

#define POLLS_PER_LIMIT 4
#define POLL_INTERVAL_MIN (250 * MILLISECOND)
#define POLL_INTERVAL_MAX (30 * SECOND)
#define NAMES_SHOWN 8

/* Slurm delivers a message asynchronously, and drops it if the job has ended by then. */
#define CANCEL_DELAY_MS 500

#define PROBE_TIMEOUT (20 * SECOND)
#define PROBE_ARGS_MAX 32
#define PROBE_OUTPUT_MAX 65536
#define PROBE_MARK "mesh-probe is step " /* a task prolog may print too */

#define KEEPS_NODES "the job keeps its idle nodes until all are idle"

/* The state of one check. It belongs to the work queue's thread while a run_ function runs. */
struct check {
    json_t *busy;    /* the nodes with steps; NULL if any node may be needed */
    json_t *leaving; /* the index of each node to give back */
    struct text staying;
    struct error notice;
    uint32_t first_unknown; /* the lowest step number that we have not seen */
    uint32_t step_count;    /* including the probe step; 0 if none was run */
    bool acted;
};

struct idle {
    struct pool *pool;
    struct event *timer;
    uint32_t job;
    int64_t limit;
    int64_t all_needed; /* the last time that all nodes counted as busy */
    int64_t last_step_seen;
    json_t *recently_busy; /* the nodes that have had a step since the last poll */
    json_t *idle_since;    /* for each node, the first poll that found its last step gone */
    struct rankset known_steps;
    bool may_lock; /* we never update the job, so a shrink may block updates */
    bool can_shrink;
    struct script_activity script; /* belongs to the work queue's thread */
    struct check check;
};

static void call_slurm(struct idle *idle, void (*run)(void *), void (*end)(void *))
{
    work_queue_add(idle->pool->controller->slurm, run, end, idle);
}

static bool has_missed_steps(const struct check *check)
{
    return check->step_count > check->first_unknown + 1;
}

static void finish_check(struct idle *idle, int64_t wait)
{
    int64_t interval =
        MAX(MIN(idle->limit / POLLS_PER_LIMIT, POLL_INTERVAL_MAX), POLL_INTERVAL_MIN);

    if (idle->check.step_count)
        rankset_add(&idle->known_steps, 0, idle->check.step_count - 1);
    if (has_missed_steps(&idle->check))
        idle->all_needed = clock_steady();
    json_decref(idle->check.busy);
    json_decref(idle->check.leaving);
    text_clear(&idle->check.staying);
    idle->check = (struct check){0};
    timer_arm(idle->timer, MIN(wait, interval));
}

static void notify_user(const struct idle *idle)
{
    struct error line;

    error_set(&line, "mesh: %s", idle->check.notice.text);
    allocation_notify(idle->job, line.text);
}

static void record_notice(const struct idle *idle)
{
    journal_event(idle->pool->controller, NULL,
                  json_pack("{ss ss}", "event", "idle", "text", idle->check.notice.text));
}

/* A batch script that is active may start a step on any node next. */
static void run_poll(void *arg)
{
    struct idle *idle = arg;
    bool active = script_activity_seen(&idle->script, &idle->pool->controller->job.identity);

    json_decref(idle->check.busy);
    idle->check.busy = active ? NULL : allocation_busy_nodes(idle->job, NULL);
}

/* Also asks each node for adopted sessions. That is slow, so it is done only before acting. */
static void reload_busy_nodes(struct idle *idle)
{
    json_t *shells = step_shell_nodes(idle->job);

    json_decref(idle->check.busy);
    idle->check.busy = shells ? allocation_busy_nodes(idle->job, NULL) : NULL;
    json_object_update(idle->check.busy, shells);
    json_decref(shells);
}

/* Returns the entry NAME=VALUE of our environment, or NULL. */
static const char *find_variable(const char *name)
{
    char **entry = environ;

    while (*entry && !(starts_with(*entry, name) && (*entry)[strlen(name)] == '='))
        entry++;
    return *entry;
}

/* Runs an empty step on a node, and returns its number, or -1. Slurm forgets a step when it ends,
 * so only the next number shows how many there have been. */
static int64_t run_probe_step(uint32_t job, const char *node)
{
    /* srun would take options from the job's variables, so it gets only those that locate Slurm. */
    static const char *const kept[] = {"PATH",      "LD_LIBRARY_PATH",   "SLURM_CONF",
                                       "SLURM_JWT", "SLURM_CONF_SERVER", "SLURM_SACK_SOCKET"};
    const char *argv[PROBE_ARGS_MAX] = {"/usr/bin/env", "-i"};
    const char **next = argv + 2;
    char command[HOST_MAX + 256];
    struct text output = {0};

    for (size_t i = 0; i < sizeof(kept) / sizeof(*kept); i++) {
        *next = find_variable(kept[i]);
        next += *next != NULL;
    }
    snprintf(command, sizeof(command),
             "%s=auxiliary srun --job-name=mesh-probe --overlap --nodes=1 --ntasks=1 "
             "--cpus-per-task=1 --mem=0 --gres=none --cpu-bind=none --mpi=none --chdir=/ "
             "--jobid=%" PRIu32 " --nodelist=%s /bin/sh -c",
             ENV_LAUNCH, job, node);
    for (char *words = command; words && next < argv + PROBE_ARGS_MAX - 2;)
        *next++ = strsep(&words, " ");
    *next = "echo " PROBE_MARK "$SLURM_STEP_ID";
    spawn_capture((char *const *)argv, false, PROBE_TIMEOUT, PROBE_OUTPUT_MAX, &output);

    const char *line = strstr(text_string(&output), PROBE_MARK);
    int64_t step = line ? strtoll(line + strlen(PROBE_MARK), NULL, 10) : -1;

    text_clear(&output);
    return step;
}

/* An srun from outside the job does not report its step, which may have run between two polls. Its
 * time and nodes are unknown, so the idle time of all nodes then starts again. */
static bool all_steps_are_known(struct idle *idle)
{
    const char *first_node = idle->pool->controller->job.batch_host;

    idle->check.step_count = (uint32_t)(run_probe_step(idle->job, first_node) + 1);
    return !has_missed_steps(&idle->check);
}

/* Checks again, since a shrink would kill a step that has started since the poll. */
static bool leaving_nodes_are_idle(struct idle *idle)
{
    const char *node;
    json_t *value;

    reload_busy_nodes(idle);
    json_object_foreach(idle->check.busy, node, value) {
        if (json_object_get(idle->check.leaving, node))
            return false;
    }
    return idle->check.busy;
}

static void run_shrink(void *arg)
{
    struct idle *idle = arg;
    struct check *check = &idle->check;
    enum shrinking shrinking = allocation_shrinking();
    struct error notice = check->notice;
    struct error fault;

    if (shrinking == SHRINKING_UNKNOWN || !leaving_nodes_are_idle(idle))
        return;
    if (shrinking == SHRINKING_LOCKS_JOB && !idle->may_lock) {
        idle->can_shrink = false;
        error_set(&check->notice,
                  KEEPS_NODES ": without slurmdbd, Slurm before 24.11 refuses every "
                              "update of a job once it has shrunk");
    } else if (!all_steps_are_known(idle)) {
        return;
    } else if (allocation_shrink(idle->job, text_string(&check->staying), &fault) == 0) {
        check->acted = true;
        idle->can_shrink = shrinking == SHRINKING_WORKS;
        if (!idle->can_shrink)
            error_set(&check->notice, "%s; this Slurm allows no further update of the job",
                      notice.text);
    } else if (errno == ENOTSUP) {
        idle->can_shrink = false;
        error_set(&check->notice, KEEPS_NODES ": %s", fault.text);
    }
    if (check->acted || !idle->can_shrink)
        notify_user(idle);
}

static void end_shrink(void *arg)
{
    struct idle *idle = arg;
    struct check *check = &idle->check;
    const char *node;
    json_t *index;

    if (check->acted || !idle->can_shrink)
        record_notice(idle);
    json_object_foreach(check->leaving, node, index) {
        if (check->acted)
            lease_table_close_node(idle->pool->table, (uint32_t)json_integer_value(index),
                                   check->notice.text);
    }
    json_object_update(idle->recently_busy, check->busy);
    finish_check(idle, NEVER);
    pool_schedule(idle->pool);
    alloc_sync_unblock(idle->pool->sync);
}

/* The user has already been told, so retry until it succeeds. */
static void run_cancel(void *arg)
{
    const struct idle *idle = arg;

    poll(NULL, 0, CANCEL_DELAY_MS);
    while (job_cancel(idle->job, NULL) < 0)
        poll(NULL, 0, POLL_INTERVAL_MAX / MILLISECOND);
}

static void run_last_check(void *arg)
{
    struct idle *idle = arg;

    reload_busy_nodes(idle);
    idle->check.acted =
        idle->check.busy && json_object_size(idle->check.busy) == 0 && all_steps_are_known(idle);
    if (idle->check.acted)
        notify_user(idle);
}

static void end_last_check(void *arg)
{
    struct idle *idle = arg;

    if (idle->check.acted) {
        record_notice(idle);
        lease_table_stop(idle->pool->table, idle->check.notice.text);
        pool_schedule(idle->pool);
        call_slurm(idle, run_cancel, NULL);
    } else {
        json_object_update(idle->recently_busy, idle->check.busy);
        finish_check(idle, NEVER);
    }
    alloc_sync_unblock(idle->pool->sync);
}

static void update_idle_times(struct idle *idle, int64_t now)
{
    const char *node;
    json_t *value;

    json_object_update(idle->recently_busy, idle->check.busy);
    json_object_foreach(idle->recently_busy, node, value) {
        json_object_set_new(idle->idle_since, node, json_integer(now));
        idle->last_step_seen = now;
    }
    json_object_clear(idle->recently_busy);
    json_object_update(idle->recently_busy, idle->check.busy);
}

/* A mesh between attempts may need any node, and one with spares keeps them idle on purpose. A job
 * that srun made ends with that srun anyway. */
static bool meshes_need_all(const struct controller *controller)
{
    for (const struct mesh *mesh = controller->meshes; mesh; mesh = mesh->next) {
        if (mesh->launcher_awaited &&
            (attempt_has_ended(mesh) || settings_number(&mesh->settings, SETTING_SPARES) > 0))
            return true;
    }
    return controller->single_srun;
}

/* Splits the nodes into `staying` and `leaving`. Returns when the next node reaches the idle limit,
 * or NEVER if all have reached it. */
static int64_t split_nodes(struct idle *idle, int64_t now)
{
    const struct offers *total = lease_table_total(idle->pool->table);
    const char *first_node = idle->pool->controller->job.batch_host;
    int64_t *leased_until = must(calloc(total->count, sizeof(*leased_until)));
    struct check *check = &idle->check;
    int64_t next = NEVER;

    lease_table_busy_until(idle->pool->table, leased_until);
    check->leaving = must(json_object());
    for (uint32_t n = 0; n < total->count; n++) {
        const char *node = total->nodes[n].node;
        int64_t idle_since = field_number(idle->idle_since, node);
        int64_t due =
            MAX(MAX(idle_since, idle->all_needed), MIN(leased_until[n], now)) + idle->limit;

        if (total->nodes[n].closed)
            continue;
        if (due > now)
            next = MIN(next, due);
        if (due > now || strcmp(node, first_node) == 0)
            text_add_item(&check->staying, ",", "%s", node);
        else
            json_object_set_new(check->leaving, node, json_integer(n));
    }
    free(leased_until);
    return next;
}

static void format_shrink_notice(struct idle *idle)
{
    struct text names = {0};
    size_t count = 0;
    const char *node;
    json_t *value;

    json_object_foreach(idle->check.leaving, node, value) {
        if (count++ < NAMES_SHOWN)
            text_add_item(&names, ",", "%s", node);
    }
    if (count > NAMES_SHOWN)
        text_add(&names, " and %zu more", count - NAMES_SHOWN);
    error_set(&idle->check.notice, "job %s gave %s back to Slurm: idle for %s (--mesh-idle)",
              idle->pool->controller->job.label, text_string(&names),
              duration_format(idle->limit).text);
    text_clear(&names);
}

static void end_poll(void *arg)
{
    struct idle *idle = arg;
    struct pool *pool = idle->pool;
    struct check *check = &idle->check;
    int64_t now = clock_steady();

    if (!check->busy || !pool->table || meshes_need_all(pool->controller)) {
        idle->all_needed = now;
        finish_check(idle, NEVER);
        return;
    }
    update_idle_times(idle, now);
    if (rankset_has(&idle->known_steps, 0))
        check->first_unknown = idle->known_steps.ranges[0].last + 1;

    int64_t next = split_nodes(idle, now);

    if (next == NEVER && idle->last_step_seen + idle->limit <= now) {
        error_set(&check->notice, "job %s ends: it has been idle for %s (--mesh-idle)",
                  pool->controller->job.label, duration_format(idle->limit).text);
        alloc_sync_block(pool->sync);
        call_slurm(idle, run_last_check, end_last_check);
    } else if (next != NEVER && idle->can_shrink && json_object_size(check->leaving) > 0 &&
               !check->staying.failed) {
        format_shrink_notice(idle);
        alloc_sync_block(pool->sync);
        call_slurm(idle, run_shrink, end_shrink);
    } else {
        finish_check(idle, next - now);
    }
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct idle *idle = arg;

    alloc_sync_refresh(idle->pool->sync);
    call_slurm(idle, run_poll, end_poll);
}

struct idle *idle_create(struct pool *pool)
{
    struct controller *controller = pool->controller;
    struct idle *idle = must(malloc(sizeof(*idle)));

    *idle = (struct idle){
        .pool = pool,
        .timer = must(evtimer_new(controller->base, on_timer, idle)),
        .job = controller->job.identity.job,
        .limit = settings_number(&controller->settings, SETTING_IDLE),
        .all_needed = clock_steady(),
        .recently_busy = must(json_object()),
        .idle_since = must(json_object()),
        .may_lock = controller->site.comment_interval == 0 &&
                    settings_number(&controller->settings, SETTING_TTL) == 0,
        .can_shrink = true,
    };
    finish_check(idle, NEVER);
    return idle;
}

void idle_mark_busy(struct idle *idle, uint32_t step, const char *node)
{
    rankset_add(&idle->known_steps, step, step);
    json_object_set_new(idle->recently_busy, node, json_true());
}
