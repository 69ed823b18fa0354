/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/attempt.h"

#include <stdalign.h>
#include <stdlib.h>
#include <utlist.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/text/sanitize.h"
#include "plugin/controller/journal.h"

#define DRAIN_TIMEOUT (2 * SECOND)

struct allocation {
    struct allocation *next;
    struct event *timer; /* NULL for memory; only a timer has a mesh and a callback */
    struct mesh *mesh;
    void (*callback)(struct mesh *mesh);
    alignas(max_align_t) char memory[];
};

/* What the end of the attempt waits for. */
struct attempt_end {
    uint32_t awaited; /* the number of nodes that are `awaited` */
    uint32_t done;    /* the number of nodes that are `done` */
    int64_t deadline; /* on the steady clock; 0 while it is ATTEMPT_RUNNING */
    struct event *timeout;
    struct event *review;
};

void *attempt_alloc(struct mesh *mesh, size_t size)
{
    struct allocation *allocation = must(calloc(1, sizeof(*allocation) + size));

    LL_PREPEND(mesh->services.allocations, allocation);
    return allocation->memory;
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    const struct allocation *allocation = arg;

    allocation->callback(allocation->mesh);
}

struct event *attempt_timer(struct mesh *mesh, void (*callback)(struct mesh *mesh))
{
    struct allocation *allocation = must(malloc(sizeof(*allocation)));
    struct event *timer = must(evtimer_new(mesh->controller->base, on_timer, allocation));

    *allocation = (struct allocation){.timer = timer, .mesh = mesh, .callback = callback};
    LL_PREPEND(mesh->services.allocations, allocation);
    return timer;
}

static void mark_unfinished_ranks(struct mesh *mesh)
{
    struct rankvalue value = {.status = STATUS_UNKNOWN};
    struct rankset unfinished = {0};

    if (mesh->controller->job_ended)
        value = (struct rankvalue){.status = STATUS_STOPPED, .message = "the job ended"};
    for (uint32_t i = 0; mesh_live_count(mesh) > 0 && i < mesh->size; i++) {
        if (!status_is_final(mesh_status(mesh, i)) && mesh_status(mesh, i) != STATUS_TIMEOUT)
            rankset_add(&unfinished, i, i);
    }
    mesh_mark(mesh, &unfinished, &value);
    rankset_clear(&unfinished);
}

void attempt_end_now(struct mesh *mesh)
{
    struct controller *controller = mesh->controller;

    if (mesh->state >= ATTEMPT_CONCLUDING)
        return;
    mesh->state = ATTEMPT_CONCLUDING;
    SERVICES_CALL(controller, attempt_flush, mesh);
    mark_unfinished_ranks(mesh);
    SERVICES_CALL(controller, attempt_conclude, mesh);

    mesh->state = ATTEMPT_ENDED;
    mesh->ended = clock_wall();
    journal_event(controller, mesh,
                  json_pack("{ss ss}", "event", "end", "state", mesh_state_name(mesh)));
    mesh_touch(mesh);
    SERVICES_CALL(controller, attempt_ended, mesh);
}

static void stop_awaiting(struct mesh *mesh, struct node *node)
{
    mesh->services.end->awaited -= node->awaited;
    node->awaited = false;
}

/* Moves on to STOPPING or DRAINING. Of several deadlines the earliest stands. */
static void wait_for_nodes(struct mesh *mesh, enum attempt_state state, int64_t timeout)
{
    struct attempt_end *end = mesh->services.end;
    int64_t deadline = clock_steady() + timeout;

    if (mesh->state >= state)
        return;
    mesh->state = state;
    if (!end->deadline || deadline < end->deadline) {
        end->deadline = deadline;
        timer_arm(end->timeout, timeout);
    }
    attempt_nodes_changed(mesh);
}

/* A node that does not answer is waited for until it counts as lost, so that the verdict and the
 * next attempt know of it. */
static void wait_for_stop(struct mesh *mesh)
{
    wait_for_nodes(mesh, ATTEMPT_STOPPING,
                   settings_number(&mesh->settings, SETTING_GRACE) +
                       settings_number(&mesh->settings, SETTING_LOST) + DRAIN_TIMEOUT);
}

static void end_if_complete(struct mesh *mesh)
{
    const struct attempt_end *end = mesh->services.end;

    if (end->done == mesh->node_count || (mesh->state != ATTEMPT_RUNNING && end->awaited == 0))
        attempt_end_now(mesh);
}

static void on_review(struct mesh *mesh)
{
    MESH_EACH_NODE(mesh, node) {
        if (mesh->state != ATTEMPT_RUNNING &&
            (node->liveness == NODE_LOST || node->liveness == NODE_UNTRACKED ||
             (mesh->state == ATTEMPT_DRAINING && !node->joined)))
            stop_awaiting(mesh, node);
    }
    end_if_complete(mesh);
}

void attempt_nodes_changed(struct mesh *mesh)
{
    timer_arm(mesh->services.end->review, 0);
}

void attempt_report(struct mesh *mesh, const struct evidence *evidence)
{
    if (!attempt_has_ended(mesh))
        SERVICES_CALL(mesh->controller, evidence, mesh, evidence);
}

void attempt_abort(struct mesh *mesh, enum abort_source by, const char *reason, int exit_code)
{
    struct abort *abort = &mesh->abort;

    if (by == ABORT_BY_USER && abort->by == ABORT_BY_VERDICT && mesh->launcher_awaited) {
        abort->by = by;
    } else if (abort->by != ABORT_NONE || (attempt_has_ended(mesh) && !mesh->launcher_awaited)) {
        return;
    } else {
        *abort = (struct abort){.by = by, .exit_code = exit_code};
        sanitize_string(abort->reason, sizeof(abort->reason), reason);
        if (by != ABORT_BY_SLURM && by != ABORT_BY_VERDICT)
            mesh_print(mesh, "stopped: %s", reason);
        journal_event(mesh->controller, mesh,
                      json_pack("{ss ss ss}", "event", "abort", "by", abort_source_name(by), "text",
                                abort->reason));
    }
    if (attempt_was_stopped(mesh))
        wait_for_stop(mesh);
    SERVICES_CALL(mesh->controller, attempt_aborted, mesh);
    journal_mesh_now(mesh);
    mesh_touch(mesh);
}

void attempt_srun_exited(struct mesh *mesh)
{
    wait_for_nodes(mesh, ATTEMPT_DRAINING, DRAIN_TIMEOUT);
}

static void on_done(struct mesh *mesh, struct node *node, const union message *message)
{
    mesh->services.end->done += !node->done;
    node->done = true;
    stop_awaiting(mesh, node);
    end_if_complete(mesh);
    SERVICES_CALL(mesh->controller, node_changed, mesh, node);
}

void attempt_begin(struct mesh *mesh)
{
    struct attempt_end *end = mesh->services.end = attempt_alloc(mesh, sizeof(*end));

    end->timeout = attempt_timer(mesh, attempt_end_now);
    end->review = attempt_timer(mesh, on_review);
    MESH_EACH_NODE(mesh, node) {
        node->awaited = !node->done;
        end->awaited += node->awaited;
        end->done += node->done;
    }
    mesh->state = mesh->ended ? ATTEMPT_ENDED : ATTEMPT_RUNNING;
    if (attempt_was_stopped(mesh))
        wait_for_stop(mesh);
    SERVICES_CALL(mesh->controller, attempt_began, mesh);
    attempt_nodes_changed(mesh);
}

void attempt_free(struct mesh *mesh)
{
    struct allocation *allocation, *next;

    if (mesh->state != ATTEMPT_NONE)
        SERVICES_CALL(mesh->controller, attempt_freed, mesh);
    LL_FOREACH_SAFE(mesh->services.allocations, allocation, next) {
        timer_free(allocation->timer);
        free(allocation);
    }
    verdict_destroy(mesh->verdict);
    mesh->services = (struct attempt_services){0};
    mesh->verdict = NULL;
    mesh->abort = (struct abort){0};
    mesh->ended = 0;
    mesh->state = ATTEMPT_NONE;
}

const struct service attempt_service = {
    .reports = (const struct report_handler[]){{&msg_done, on_done}, {0}}};
