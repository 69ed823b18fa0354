/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Runs `smesh doctor-node` on a batch of nodes with one srun, and collects their findings.
 * plugin/proto/doctor.def has the protocol. */

#include "common/options/site.h"
#include "plugin/cli/doctor/findings.h"

/* Doctor's options, and what it has found out about its own host. */
struct doctor {
    const char *host; /* the doctor's own */
    const struct site *site;
    bool has_plugin;
    bool has_munge;
    bool has_marker; /* in the state directory, for the nodes to look for */
    bool in_job;     /* run a step in the current job, instead of allocating a job */
    int64_t wait;    /* for the allocation */
};

/* `nodes` is {NAME: ADDRESS}, with at most PORT_PROBES_MAX nodes. Each node gets at least one
 * finding. If no node answers, it fails and adds no findings. */
int node_step_run(const struct doctor *doctor, const char *partition, json_t *nodes,
                  struct findings *findings, struct error *error);
