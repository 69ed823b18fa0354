/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/probe.h"

#include <string.h>
#include <sys/param.h>

#include "common/os/clock.h"
#include "plugin/launcher/child.h"
#include "plugin/slurm/job.h"

#define PATIENCE_LEAST (3 * SECOND)
#define RETRY_INTERVAL (500 * MILLISECOND)

struct probe {
    pid_t srun; /* or 0 */
    int64_t again;
};

static pid_t start(const struct launch *launch, const char *node)
{
    struct invocation *srun =
        child_errand(launch, "mesh-probe", node, (const char *[]){"/bin/true", NULL});
    pid_t pid = child_start(srun, &(struct child){.quiet = true}, NULL);

    invocation_destroy(srun);
    return MAX(pid, 0);
}

/* Slurm may refuse a step for a moment, so a probe that fails is sent again until the deadline. */
static void advance(struct probe *probe, const struct launch *launch, const char *node, bool *alive)
{
    int exit_code;

    if (probe->srun && child_reap(probe->srun, &exit_code)) {
        *alive = exit_code == 0;
        *probe = (struct probe){.again = clock_steady() + RETRY_INTERVAL};
    }
    if (!*alive && !probe->srun && clock_steady() >= probe->again)
        probe->srun = start(launch, node);
}

/* Whether the job is suspended, or has been since the last call. Then no node can answer. */
static bool was_suspended(const struct launch *launch, int64_t *last)
{
    struct job job;
    int64_t before = *last;

    if (job_load(&job, launch->job, NULL) < 0)
        return false;
    *last = job.suspended;
    return job.phase == JOB_IS_SUSPENDED || job.suspended != before;
}

bool probe_nodes(struct launch *launch, const char *const *nodes, size_t count, bool *alive)
{
    int64_t patience = MAX(settings_number(&launch->settings, SETTING_LOST), PATIENCE_LEAST);
    int64_t deadline = clock_steady() + patience;
    int64_t suspended = 0;
    struct probe probes[PROBES_MAX] = {0};

    memset(alive, 0, count * sizeof(*alive));
    while (!launch_interrupted(launch)) {
        size_t answers = 0;

        for (size_t i = 0; i < count; i++) {
            advance(&probes[i], launch, nodes[i], &alive[i]);
            answers += alive[i];
        }
        if (answers == count)
            break;
        if (clock_steady() >= deadline) {
            if (!was_suspended(launch, &suspended))
                break;
            deadline = clock_steady() + patience;
        }
        json_decref(launch_wait(launch, MIN(deadline, clock_steady() + RETRY_INTERVAL)));
    }
    for (size_t i = 0; i < count; i++) {
        if (probes[i].srun)
            child_kill(probes[i].srun);
    }
    return !launch_interrupted(launch);
}
