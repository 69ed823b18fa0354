/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/probe.h"

#include <sys/param.h>

#include "common/os/clock.h"
#include "plugin/launcher/child.h"

#define PATIENCE_LEAST (3 * SECOND)

static pid_t start(const struct launch *launch, const char *node)
{
    struct invocation *srun =
        child_errand(launch, "mesh-probe", node, (const char *[]){"/bin/true", NULL});
    pid_t pid = child_start(srun, &(struct child){.quiet = true}, NULL);

    invocation_destroy(srun);
    return MAX(pid, 0);
}

/* Returns how many still run. */
static size_t reap(pid_t *pids, size_t count, bool *alive)
{
    size_t running = 0;

    for (size_t i = 0; i < count; i++) {
        int exit_code;

        if (pids[i] && child_reap(pids[i], &exit_code)) {
            alive[i] = exit_code == 0;
            pids[i] = 0;
        }
        running += pids[i] != 0;
    }
    return running;
}

bool probe_nodes(struct launch *launch, const char *const *nodes, size_t count, bool *alive)
{
    int64_t patience = MAX(settings_number(&launch->settings, SETTING_LOST), PATIENCE_LEAST);
    int64_t deadline = clock_steady() + patience;
    pid_t pids[PROBES_MAX];

    for (size_t i = 0; i < count; i++) {
        pids[i] = start(launch, nodes[i]);
        alive[i] = false;
    }
    while (reap(pids, count, alive) && !launch_interrupted(launch) && clock_steady() < deadline)
        json_decref(launch_wait(launch, deadline));
    for (size_t i = 0; i < count; i++) {
        if (pids[i])
            child_kill(pids[i]);
    }
    return !launch_interrupted(launch);
}
