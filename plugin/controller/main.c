/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The controller owns one job's meshes, pool and record. The first client that needs it starts it:
 *
 *     smesh-controller JOB ANCHOR-PID
 *
 * It closes descriptor 3 when it is ready or has lost the host's election to another, and first
 * writes a sentence there if it cannot run. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/os/file.h"
#include "plugin/controller/controller.h"
#include "plugin/controller/lifetime.h"
#include "plugin/controller/restore.h"
#include "plugin/controller/work_queue.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/conf.h"

#define READY_FD 3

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
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    if (job_load(&controller->job, job, error) < 0)
        return -1;
    if (controller->job.identity.uid != getuid())
        return error_set(error, "job %s belongs to another user", job);
    if (controller->job.phase == JOB_IS_OVER)
        return error_set(error, "job %s has ended", job);
    conf_site(&controller->site);
    read_job_settings(&controller->settings);
    controller->base = event_base_new();
    if (!controller->base)
        return error_errno(error, "cannot start the controller");
    if (lifetime_elect(controller, owner_pid, error) < 0 ||
        !(controller->slurm = work_queue_create(controller->base, error)))
        return -1;
    for (const struct service *const *service = services; *service; service++) {
        if ((*service)->start && (*service)->start(controller, error) < 0)
            return -1;
    }
    restore_meshes(controller);
    return 0;
}

int main(int argc, char **argv)
{
    static struct controller controller;
    struct error error = {""};

    if (argc != 3) {
        fputs("smesh-controller is started by srun --mesh, and not by hand\n", stderr);
        return 2;
    }
    if (start(&controller, argv[1], (pid_t)strtol(argv[2], NULL, 10), &error) < 0) {
        file_write_all(READY_FD, error.text, strlen(error.text));
        _exit(1);
    }
    close(READY_FD);
    event_base_dispatch(controller.base);
    /* A worker may be blocked in libslurm, whose exit handlers would wait for it. */
    _exit(0);
}
