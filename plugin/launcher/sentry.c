/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/sentry.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "plugin/launcher/child.h"
#include "plugin/proto/launcher.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/job_status.h"

#define START_WAIT (2 * SECOND)

/* Waiting for the step keeps the numbers of the job's steps the same from run to run. */
void sentry_post(struct sentry *sentry, struct launch *launch, const char *node)
{
    const char *command[] = {LAUNCHER, "sentry", launch->job,
                             settings_text(&launch->settings, SETTING_LOST), NULL};
    struct invocation *srun = child_errand(launch, "mesh-sentry", node, command);
    int ready[2];

    sentry_dismiss(sentry);
    if (pipe2(ready, O_CLOEXEC) == 0) {
        pid_t pid = child_start(srun, &(struct child){.quiet = true, .output = ready[1]}, NULL);

        close(ready[1]);
        poll(&(struct pollfd){.fd = ready[0], .events = POLLIN}, 1, START_WAIT / MILLISECOND);
        sentry->srun = pid > 0 ? pid : 0;
        sentry->output = ready[0];
        snprintf(sentry->node, sizeof(sentry->node), "%s", node);
    }
    invocation_destroy(srun);
}

void sentry_dismiss(struct sentry *sentry)
{
    if (sentry->srun)
        child_kill(sentry->srun);
    if (*sentry->node)
        close(sentry->output);
    *sentry = (struct sentry){0};
}

int sentry_main(const char *job, const char *interval)
{
    int64_t id;
    int64_t pause;
    sigset_t set;

    if (count_parse(job, 1, UINT32_MAX, &id, NULL) < 0 ||
        duration_parse(interval, &pause, NULL) < 0)
        return 2;

    /* Signals that users send to a job's steps are meant for its ranks. */
    sigfillset(&set);
    sigdelset(&set, SIGTERM);
    sigprocmask(SIG_SETMASK, &set, NULL);
    puts("posted");
    fflush(stdout);
    for (bool abandoned = false; !abandoned;) {
        struct job_status job_status;

        poll(NULL, 0, clock_poll_timeout(clock_steady() + pause));
        if (job_status_load(&job_status, (uint32_t)id, NULL) == 0 && job_status.running &&
            !hosts_has(job_status.nodes, job_status.batch_host))
            abandoned = job_requeue_or_cancel(&job_status, (uint32_t)id, NULL) == 0;
        job_status_clear(&job_status);
    }
    return 0;
}
