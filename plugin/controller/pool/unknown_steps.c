/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/pool/unknown_steps.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/os/timer.h"
#include "plugin/controller/attempt.h"
#include "plugin/controller/work_queue.h"
#include "plugin/proto/pool.h"
#include "plugin/slurm/step.h"

#define POLL_DELAY_MIN (100 * MILLISECOND)
#define POLL_DELAY_MAX (5 * SECOND)

struct unknown_steps {
    struct pool *pool;
    struct event *timer;
    int64_t delay; /* until the next poll; 0 unless the table is paused */
    bool polling;
    uint32_t job;
    json_t *steps; /* while `polling`, it belongs to the work queue's thread */
};

json_t *unknown_steps_list(uint32_t job)
{
    return step_list_with_options(job, POOL_STEP_OPTIONS);
}

static bool is_known(const struct pool *pool, uint32_t step)
{
    for (const struct mesh *mesh = pool->controller->meshes; mesh; mesh = mesh->next) {
        if (mesh->step == step && lease_user_find(pool, mesh->token))
            return true;
    }
    return false;
}

static bool lacks_lease(const struct mesh *mesh)
{
    return mesh->launcher_awaited &&
           (settings_text(&mesh->settings, SETTING_BUNDLES) ||
            settings_text(&mesh->settings, SETTING_LEASE)) &&
           !lease_user_find(mesh->controller->pool, mesh->token);
}

/* The meshes count too, since one may have opened after Slurm made the list. */
static bool find_unknown_step(const struct pool *pool, const json_t *steps, uint32_t *step)
{
    for (size_t i = 0; i < json_array_size(steps); i++) {
        *step = (uint32_t)json_integer_value(json_array_get(steps, i));
        if (!is_known(pool, *step))
            return true;
    }
    for (const struct mesh *mesh = pool->controller->meshes; mesh; mesh = mesh->next) {
        *step = mesh->step;
        if (!attempt_has_ended(mesh) && lacks_lease(mesh))
            return true;
    }
    return false;
}

/* If the table is absent or paused, nothing has been granted, so the step may run as an unknown
 * one. */
int unknown_steps_admit(const struct mesh *mesh, struct error *error)
{
    const struct pool *pool = mesh->controller->pool;

    if (!pool->table || pool->unknown_steps->delay || !lacks_lease(mesh))
        return 0;
    return error_set(error, "the step's lease was lost before its ranks started, and its CPUs and "
                            "GPUs may have gone to another: run it again");
}

void unknown_steps_check(struct unknown_steps *unknown, const json_t *steps)
{
    struct pool *pool = unknown->pool;
    struct error why = {""};
    uint32_t step;

    if (!steps)
        error_set(&why, "Slurm has not said which steps run on leases");
    else if (find_unknown_step(pool, steps, &step))
        error_set(&why,
                  "step %" PRIu32 ".%" PRIu32 " runs on a lease whose record was lost, and "
                  "nothing is granted until it ends",
                  unknown->job, step);
    lease_table_pause(pool->table, *why.text ? why.text : NULL);
    unknown->delay = *why.text ? MIN(MAX(2 * unknown->delay, POLL_DELAY_MIN), POLL_DELAY_MAX) : 0;
    if (unknown->delay)
        timer_arm(unknown->timer, unknown->delay);
}

static void run_poll(void *arg)
{
    struct unknown_steps *unknown = arg;

    unknown->steps = unknown_steps_list(unknown->job);
}

static void end_poll(void *arg)
{
    struct unknown_steps *unknown = arg;

    unknown->polling = false;
    unknown_steps_check(unknown, unknown->steps);
    json_decref(unknown->steps);
    pool_schedule_soon(unknown->pool);
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct unknown_steps *unknown = arg;

    if (!unknown->polling)
        work_queue_add(unknown->pool->controller->slurm, run_poll, end_poll, unknown);
    unknown->polling = true;
}

struct unknown_steps *unknown_steps_create(struct pool *pool)
{
    struct unknown_steps *unknown = must(malloc(sizeof(*unknown)));

    *unknown = (struct unknown_steps){
        .pool = pool,
        .timer = must(evtimer_new(pool->controller->base, on_timer, unknown)),
        .job = pool->controller->job.identity.job,
    };
    return unknown;
}
