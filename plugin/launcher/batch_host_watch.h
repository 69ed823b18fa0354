/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/restart/node_set.h"
#include "plugin/launcher/launcher.h"

/* Under --no-kill, a batch job whose batch host goes down stays RUNNING with no script. So a small
 * step on another node, "mesh-sentry", watches for that, and does what Slurm would have done
 * without the flag: it requeues the job if that is allowed, and else cancels it. Start from {0}. */
struct batch_host_watch {
    const struct node *node; /* where the step was started, or NULL */
    pid_t srun;
    int output;
};

/* Starts the step, or moves it if its node is lost or has become a spare. */
void batch_host_watch_update(struct batch_host_watch *watch, const struct launcher *launcher,
                             const struct node_set *set, const char *batch_host);
void batch_host_watch_stop(struct batch_host_watch *watch);

/* The step's program: `smesh-launcher sentry JOB INTERVAL`. */
int batch_host_watch_main(const char *job, const char *interval);
