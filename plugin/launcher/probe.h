/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/launch.h"

#define PROBES_MAX 16

enum probe_result {
    PROBE_REFUSED, /* by slurmctld, which says nothing about the node */
    PROBE_DEAD,    /* the step was granted, and no task ran */
    PROBE_ALIVE,
};

/* Start from {.node = ...}. */
struct probe {
    const char *node;
    enum probe_result result;
    char words[200]; /* srun's last, if it was refused */
};

/* Finds out, for up to PROBES_MAX of the job's nodes at once, whether each can start a task. Only a
 * real step tells: Slurm takes minutes to notice a dead node. It waits for --mesh-lost, but no less
 * than 3s, and again after a suspension or while slurmctld is away. Returns false if the user ended
 * the run meanwhile, or the job is over. */
bool probe_nodes(struct launch *launch, struct probe *probes, size_t count);
