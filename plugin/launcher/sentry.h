/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/launch.h"

/* Under --no-kill, a batch job whose batch host goes down stays RUNNING with nobody to run it. So a
 * small step on another node watches for that, and does what Slurm would have done without the
 * flag: it requeues the job if that is allowed, and else cancels it. Start from {0}. */
struct sentry {
    pid_t srun;
    int output;
    char node[256];
};

/* Starts the step on `node`, in place of any earlier one. */
void sentry_post(struct sentry *sentry, struct launch *launch, const char *node);
void sentry_dismiss(struct sentry *sentry);

/* The step's own program: `smesh-launcher sentry JOB INTERVAL`. */
int sentry_main(const char *job, const char *interval);
