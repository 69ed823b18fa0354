/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/cluster_conf.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/options/subcommand.h"
#include "plugin/slurm/conf.h"

/* The real stderr while it is redirected to /dev/null for libslurm; else -1. */
static int real_stderr = -1;

static void silence_stderr(void)
{
    int null = open("/dev/null", O_WRONLY | O_CLOEXEC);

    if (null < 0)
        return;
    real_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    if (real_stderr >= 0)
        dup2(null, STDERR_FILENO);
    close(null);
}

/* Returns false if stderr was not redirected. */
static bool restore_stderr(void)
{
    if (real_stderr < 0)
        return false;
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    real_stderr = -1;
    return true;
}

static void explain_exit(void)
{
    if (restore_stderr())
        command_fail(EXIT_NO,
                     "there is no usable slurm.conf: run smesh on a host of the cluster, or "
                     "set SLURM_CONF. `sinfo` says what is wrong");
}

void cluster_conf_load(void)
{
    static bool loaded;
    const char *named = conf_named();

    if (loaded)
        return;
    loaded = true;
    /* libslurm would wait a minute for it to appear. */
    if (named && access(named, R_OK) < 0)
        exit(command_fail(EXIT_NO, "cannot read SLURM_CONF=%s: %s: correct it, or unset it", named,
                          strerror(errno)));
    atexit(explain_exit);
    silence_stderr();
    conf_load();
    restore_stderr();
}
