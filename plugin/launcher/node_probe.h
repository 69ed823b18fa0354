/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/launcher.h"

/* Tests whether nodes can start a task, by running a step on each. Slurm itself takes minutes to
 * notice a dead node. */

enum probe_result {
    PROBE_REFUSED, /* by slurmctld, which says nothing about the node */
    PROBE_DEAD,    /* the step was granted, and no task ran */
    PROBE_ALIVE,
};

/* Start from {.node = ...}. */
struct node_probe {
    const char *node;
    enum probe_result result;
    char message[200]; /* srun's last error message, if the step was refused */
};

/* Probes the nodes in parallel. Each has --mesh-lost to answer, but at least 3s. A probe is
 * repeated after a suspension, and while slurmctld is down. Returns false if the user ended the run
 * meanwhile, or the job is over. */
bool node_probe_run(struct launcher *launcher, struct node_probe *probes, size_t count);
