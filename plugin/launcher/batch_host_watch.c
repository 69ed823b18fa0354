/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/batch_host_watch.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "plugin/launcher/srun_child.h"
#include "plugin/proto/launcher.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/job.h"

#define START_TIMEOUT (2 * SECOND)

/* Waits for the step to start, so that the job's step ids are the same in every run. */
static void start_step(struct batch_host_watch *watch, const struct launcher *launcher,
                       const struct node *node)
{
    const char *command[] = {LAUNCHER, "sentry", launcher->job,
                             settings_text(&launcher->settings, SETTING_LOST), NULL};
    struct cmdline *srun = srun_child_auxiliary(launcher, "mesh-sentry", node->name, command);
    int ready[2];

    batch_host_watch_stop(watch);
    if (pipe2(ready, O_CLOEXEC) == 0) {
        pid_t pid =
            srun_child_start(srun, &(struct srun_child){.quiet = true, .output = ready[1]}, NULL);

        close(ready[1]);
        poll(&(struct pollfd){.fd = ready[0], .events = POLLIN}, 1, START_TIMEOUT / MILLISECOND);
        *watch = (struct batch_host_watch){node, .srun = pid > 0 ? pid : 0, .output = ready[0]};
    }
    cmdline_destroy(srun);
}

void batch_host_watch_update(struct batch_host_watch *watch, const struct launcher *launcher,
                             const struct node_set *set, const char *batch_host)
{
    const struct node *best = NULL;

    if (watch->node && watch->node->working && !watch->node->lost)
        return;
    /* Prefer a working node, since the loss of a spare goes unnoticed. */
    for (size_t i = 0; i < set->count; i++) {
        const struct node *node = &set->nodes[i];

        if (!node->lost && strcmp(node->name, batch_host) != 0 &&
            (!best || node->working > best->working))
            best = node;
    }
    if (best && best != watch->node)
        start_step(watch, launcher, best);
}

void batch_host_watch_stop(struct batch_host_watch *watch)
{
    if (watch->srun)
        srun_child_kill(watch->srun);
    if (watch->node)
        close(watch->output);
    *watch = (struct batch_host_watch){0};
}

int batch_host_watch_main(const char *job, const char *interval)
{
    int64_t id;
    int64_t period;
    sigset_t set;

    if (count_parse(job, 1, UINT32_MAX, &id, NULL) < 0 ||
        duration_parse(interval, &period, NULL) < 0)
        return 2;

    /* Signals that users send to a job's steps are meant for its ranks. */
    sigfillset(&set);
    sigdelset(&set, SIGTERM);
    sigprocmask(SIG_SETMASK, &set, NULL);
    puts("started");
    fflush(stdout);
    for (bool ended = false; !ended;) {
        struct job_status job_status;

        poll(NULL, 0, clock_poll_timeout(clock_steady() + period));
        if (job_status_load(&job_status, (uint32_t)id, NULL) == 0 && job_status.running &&
            !hosts_has(job_status.nodes, job_status.batch_host))
            ended = job_requeue_or_cancel(&job_status, (uint32_t)id, NULL) == 0;
        job_status_clear(&job_status);
    }
    return 0;
}
