/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/node_probe.h"

#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/text/sanitize.h"
#include "plugin/launcher/srun_child.h"

#define PARALLEL_MAX 16
#define TIMEOUT_MIN (3 * SECOND)
#define RETRY_INTERVAL (500 * MILLISECOND)

/* Runs the sruns of one probe, one after another. */
struct probe_runner {
    pid_t srun; /* or 0 */
    struct srun_child child;
    int64_t retry_at;
    int64_t granted; /* when slurmctld first granted a step, or 0 */
};

static void start_srun(struct probe_runner *runner, const struct launcher *launcher,
                       const char *node)
{
    struct cmdline *srun =
        srun_child_auxiliary(launcher, "mesh-probe", node, (const char *[]){"/bin/true", NULL});
    pid_t pid = srun_child_start(srun, &runner->child, NULL);

    cmdline_destroy(srun);
    runner->srun = MAX(pid, 0);
}

/* Slurm may refuse a step briefly, so a failed probe is retried until the deadline. */
static void advance(struct node_probe *probe, struct probe_runner *runner,
                    const struct launcher *launcher)
{
    int exit_code;

    if (!runner->granted && srun_child_granted(runner->child.granted_fd)) {
        runner->granted = clock_steady();
        probe->result = MAX(probe->result, PROBE_DEAD);
    }
    if (runner->srun && srun_child_reap(runner->srun, &exit_code)) {
        probe->result = exit_code == 0 ? PROBE_ALIVE : probe->result;
        runner->srun = 0;
        runner->retry_at = clock_steady() + RETRY_INTERVAL;
    }
    if (probe->result != PROBE_ALIVE && !runner->srun && clock_steady() >= runner->retry_at)
        start_srun(runner, launcher, probe->node);
}

/* Returns whether all nodes are alive. A node's timeout starts when its step is granted. */
static bool wait_for_answers(struct launcher *launcher, struct node_probe *probes,
                             struct probe_runner *runners, size_t count)
{
    int64_t timeout = MAX(settings_number(&launcher->settings, SETTING_LOST), TIMEOUT_MIN);
    int64_t deadline = clock_steady() + timeout;

    while (!launcher_interrupted(launcher)) {
        size_t answers = 0;

        for (size_t i = 0; i < count; i++) {
            advance(&probes[i], &runners[i], launcher);
            answers += probes[i].result == PROBE_ALIVE;
            if (probes[i].result == PROBE_DEAD)
                deadline = MAX(deadline, runners[i].granted + timeout);
        }
        if (answers == count || clock_steady() >= deadline)
            return answers == count;
        json_decref(launcher_wait(launcher, MIN(deadline, clock_steady() + RETRY_INTERVAL)));
    }
    return false;
}

static void read_message(struct node_probe *probe, int errors)
{
    char text[1024] = "";
    off_t from = MAX(0, lseek(errors, 0, SEEK_END) - (off_t)sizeof(text) + 1);
    ssize_t length = pread(errors, text, sizeof(text) - 1, from);

    while (length > 0 && text[length - 1] == '\n')
        text[--length] = '\0';

    const char *colon = strrchr(text, ':');

    snprintf(probe->message, sizeof(probe->message), "%s",
             colon ? SANITIZED(colon + 1 + (colon[1] == ' '), sizeof(probe->message))
                   : "no answer");
}

/* Asks Slurm for the job's state only if a node has not answered. */
static enum run_state probe_once(struct launcher *launcher, struct node_probe *probes, size_t count)
{
    struct probe_runner runners[PARALLEL_MAX] = {0};
    int64_t since = clock_wall();

    for (size_t i = 0; i < count; i++) {
        int granted = eventfd(0, EFD_CLOEXEC);
        int errors = memfd_create("probe", MFD_CLOEXEC);

        probes[i].result = probes[i].result == PROBE_ALIVE ? PROBE_ALIVE : PROBE_REFUSED;
        runners[i].child =
            (struct srun_child){.quiet = true, .granted_fd = granted, .errors = errors};
    }

    bool all_alive = wait_for_answers(launcher, probes, runners, count);

    for (size_t i = 0; i < count; i++) {
        if (runners[i].srun)
            srun_child_kill(runners[i].srun);
        read_message(&probes[i], runners[i].child.errors);
        close(runners[i].child.granted_fd);
        close(runners[i].child.errors);
    }
    if (launcher_interrupted(launcher))
        return RUN_OVER;
    return all_alive ? RUN_RUNNING : launcher_run_state(launcher, since);
}

bool node_probe_run(struct launcher *launcher, struct node_probe *probes, size_t count)
{
    enum run_state state = RUN_RUNNING;

    for (size_t first = 0; state == RUN_RUNNING && first < count; first += PARALLEL_MAX) {
        int64_t deadline = clock_steady() + SLURMCTLD_TIMEOUT;

        do
            state = probe_once(launcher, probes + first, MIN(PARALLEL_MAX, count - first));
        while (state == RUN_SUSPENDED || (state == RUN_UNKNOWN && clock_steady() < deadline));
    }
    return state == RUN_RUNNING;
}
