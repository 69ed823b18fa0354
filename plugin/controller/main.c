/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh-controller, which owns one job's meshes, pool and record. See plugin/proto/controller.h. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "common/os/file.h"
#include "plugin/controller/controller.h"
#include "plugin/proto/controller.h"

int main(int argc, char **argv)
{
    struct error error;
    struct rlimit files;

    if (argc != 3) {
        fputs("smesh-controller is started by srun --mesh, and not by hand\n", stderr);
        return 2;
    }
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    struct event_base *base = event_base_new();

    if (!base)
        error_errno(&error, "cannot start the controller");
    if (!base || !controller_start(base, argv[1], (pid_t)strtol(argv[2], NULL, 10), &error)) {
        file_write_all(CONTROLLER_READY_FD, error.text, strlen(error.text));
        _exit(1);
    }
    close(CONTROLLER_READY_FD);
    event_base_dispatch(base);

    /* A thread may be blocked in libslurm, whose exit handlers would wait for it. */
    _exit(0);
}
