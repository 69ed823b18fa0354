/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/pool/strays.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/os/timer.h"
#include "plugin/controller/work_queue.h"
#include "plugin/proto/pool.h"
#include "plugin/slurm/usage.h"

#define LOOK_FIRST (100 * MILLISECOND)
#define LOOK_MAX (5 * SECOND)

struct strays {
    struct leasing *leasing;
    struct event *timer;
    int64_t delay; /* until the next look; 0 unless the ledger is paused */
    bool asking;
    uint32_t job;
    json_t *steps; /* the worker's, while `asking` */
};

json_t *strays_list_steps(uint32_t job)
{
    return usage_steps_with(job, POOL_STEP_OPTIONS);
}

static bool is_known(const struct leasing *leasing, uint32_t step)
{
    for (const struct mesh *mesh = leasing->controller->meshes; mesh; mesh = mesh->next) {
        if (mesh->step == step && claim_find(leasing, mesh->token))
            return true;
    }
    return false;
}

static bool lacks_lease(const struct mesh *mesh)
{
    return mesh->launcher_awaited &&
           (settings_text(&mesh->settings, SETTING_BUNDLES) ||
            settings_text(&mesh->settings, SETTING_LEASE)) &&
           !claim_find(mesh->controller->leasing, mesh->token);
}

/* The meshes count too, since one may have opened after Slurm made the list. */
static bool find_stray(const struct leasing *leasing, const json_t *steps, uint32_t *step)
{
    for (size_t i = 0; i < json_array_size(steps); i++) {
        *step = (uint32_t)json_integer_value(json_array_get(steps, i));
        if (!is_known(leasing, *step))
            return true;
    }
    for (const struct mesh *mesh = leasing->controller->meshes; mesh; mesh = mesh->next) {
        *step = mesh->step;
        if (!mesh->ended && lacks_lease(mesh))
            return true;
    }
    return false;
}

/* With no ledger yet, or a paused one, nothing has been granted, and the step becomes a stray. */
int strays_admit(const struct mesh *mesh, struct error *error)
{
    const struct leasing *leasing = mesh->controller->leasing;

    if (!leasing->ledger || leasing->strays->delay || !lacks_lease(mesh))
        return 0;
    return error_set(error, "the step's lease was lost before its ranks started, and its CPUs and "
                            "GPUs may have gone to another: run it again");
}

void strays_judge(struct strays *strays, const json_t *steps)
{
    struct leasing *leasing = strays->leasing;
    struct error why = {""};
    uint32_t step;

    if (!steps)
        error_set(&why, "Slurm has not said which steps run on leases");
    else if (find_stray(leasing, steps, &step))
        error_set(&why,
                  "step %" PRIu32 ".%" PRIu32 " runs on a lease whose record was lost, and "
                  "nothing is granted until it ends",
                  strays->job, step);
    ledger_pause(leasing->ledger, *why.text ? why.text : NULL);
    strays->delay = *why.text ? MIN(MAX(2 * strays->delay, LOOK_FIRST), LOOK_MAX) : 0;
    if (strays->delay)
        timer_arm(strays->timer, strays->delay);
}

static void run_look(void *arg)
{
    struct strays *strays = arg;

    strays->steps = strays_list_steps(strays->job);
}

static void end_look(void *arg)
{
    struct strays *strays = arg;

    strays->asking = false;
    strays_judge(strays, strays->steps);
    json_decref(strays->steps);
    leasing_settle(strays->leasing);
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    struct strays *strays = arg;

    if (!strays->asking &&
        work_queue_add(strays->leasing->controller->slurm, run_look, end_look, strays) < 0)
        must(NULL);
    strays->asking = true;
}

void strays_look(struct strays *strays)
{
    strays_judge(strays, NULL);
}

struct strays *strays_create(struct leasing *leasing)
{
    struct strays *strays = must(malloc(sizeof(*strays)));

    *strays = (struct strays){
        .leasing = leasing,
        .timer = must(evtimer_new(leasing->controller->base, on_timer, strays)),
        .job = leasing->controller->job.identity.job,
    };
    return strays;
}
