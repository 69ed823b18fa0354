/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/controller.h"

#include <stdlib.h>

#include "plugin/controller/lifetime.h"
#include "plugin/controller/takeover.h"
#include "plugin/controller/work_queue.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/conf.h"

extern const struct service server_service, journal_service, comment_service, reports_service,
    deadlines_service, stop_service, liveness_service, attempt_service, step_completion_service,
    queries_service, update_service, hangs_service, sample_round_service, stacks_service,
    verdict_printer_service, decision_service, collectives_service, pool_service, job_ttl_service,
    registry_service, lifetime_service;

/* They start, and their hooks are called, in this order. */
static const struct service *const services[] = {
    &server_service,
    &journal_service,
    &comment_service,
    &reports_service,
    &deadlines_service,
    &stop_service,
    &liveness_service,
    &attempt_service,
    &step_completion_service, /* after attempt, which handles `done` first */
    &queries_service,
    &update_service,
    &hangs_service,
    &sample_round_service, /* after hangs, which cancels its rounds first */
    &stacks_service,
    &verdict_printer_service,
    &decision_service, /* after the detectors, whose last evidence it concludes from */
    &collectives_service,
    &pool_service,
    &job_ttl_service,
    &registry_service,
    &lifetime_service,
    NULL,
};

static void read_job_settings(struct settings *settings)
{
    const char *encoded = getenv(ENV_SETTINGS);

    if (encoded)
        settings_decode(settings, encoded, NULL);
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (!setting_info(setting)->of_job)
            settings_unset(settings, setting);
    }
}

static int start(struct controller *controller, const char *job, pid_t owner_pid,
                 struct error *error)
{
    if (job_load(&controller->job, job, error) < 0)
        return -1;
    if (controller->job.identity.uid != getuid())
        return error_set(error, "job %s belongs to another user", job);
    if (controller->job.phase == JOB_IS_OVER)
        return error_set(error, "job %s has ended", job);
    conf_site(&controller->site);
    read_job_settings(&controller->settings);
    if (lifetime_elect(controller, owner_pid, error) < 0 ||
        !(controller->slurm = work_queue_create(controller->base, error)))
        return -1;
    SERVICES_EACH(controller, service) {
        if (service->start && service->start(controller, error) < 0)
            return -1;
    }
    takeover_restore_meshes(controller);
    return 0;
}

struct controller *controller_start(struct event_base *base, const char *job, pid_t owner_pid,
                                    struct error *error)
{
    struct controller *controller = must(malloc(sizeof(*controller)));

    *controller = (struct controller){.base = base, .services = services};
    /* Not freed on failure either, since a thread may already be using it. */
    return start(controller, job, owner_pid, error) == 0 ? controller : NULL;
}
