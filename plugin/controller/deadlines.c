/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Detects ranks that have missed --mesh-ready or --mesh-watchdog. When one rank stalls, the ranks
 * that wait for it soon miss their deadlines too, so the report waits a moment to include them. */
#include <sys/param.h>

#include "common/os/timer.h"
#include "plugin/controller/attempt.h"

#define GATHER_MAX SECOND

struct deadlines {
    struct event *timer;
    uint32_t reported; /* how many ranks were Timeout at the last report */
};

static void on_timer(struct mesh *mesh)
{
    struct rankset ranks = {0};
    struct text nodes = {0};
    struct evidence missed = {.kind = EVIDENCE_DEADLINE, .ranks = &ranks};
    struct rankvalue value;

    for (uint32_t i = 0; rankmap_get(mesh->statuses, i, &value); i++) {
        /* The ranks of a node that is or was lost are Timeout too, with no cause or no time. */
        if (value.status != STATUS_TIMEOUT || !value.message || !value.duration ||
            mesh->nodes[mesh->ranks[i].node].liveness != NODE_ALIVE)
            continue;
        if (ranks.count == 0) {
            missed.cause = value.message;
            missed.duration = value.duration;
        }
        rankset_add(&ranks, i, i);
    }
    mesh_name_nodes(mesh, &ranks, &nodes);
    missed.nodes = text_string(&nodes);
    if (ranks.count > 0 && !mesh->abort.by) {
        mesh->services.deadlines->reported = rankmap_count(mesh->statuses, STATUS_TIMEOUT);
        attempt_report(mesh, &missed);
    }
    rankset_clear(&ranks);
    text_clear(&nodes);
}

static void mesh_changed(struct mesh *mesh)
{
    struct deadlines *deadlines = mesh->services.deadlines;
    uint32_t count = rankmap_count(mesh->statuses, STATUS_TIMEOUT);

    if (deadlines->reported && count == 0) {
        deadlines->reported = 0;
        attempt_report(mesh, &(struct evidence){EVIDENCE_DEADLINE,
                                                .withdrawn = "no rank is overdue any more"});
    }
    /* More overdue ranks are most likely waiting for the first; only fewer make a new report. */
    if (count == 0 || (deadlines->reported && count >= deadlines->reported) || mesh->abort.by ||
        evtimer_pending(deadlines->timer, NULL))
        return;

    int64_t limit = settings_number(&mesh->settings, SETTING_WATCHDOG);

    if (!limit && !(limit = settings_number(&mesh->settings, SETTING_READY)))
        return;
    timer_arm(deadlines->timer, MIN(limit / 2, GATHER_MAX));
    SERVICES_CALL(mesh->controller, culprit_wanted, mesh);
}

static void attempt_began(struct mesh *mesh)
{
    mesh->services.deadlines = attempt_alloc(mesh, sizeof(struct deadlines));
    mesh->services.deadlines->timer = attempt_timer(mesh, on_timer);
}

const struct service deadlines_service = {.attempt_began = attempt_began,
                                          .mesh_changed = mesh_changed};
