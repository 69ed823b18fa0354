/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

#include "tests/sim/loop.h"

/* The simulated job: its nodes, what slurmctld tells its controller, and the real controller, which
 * runs on a batch host that never fails. The record is real too, in $SMESH_STATE_DIR. */

#define SIM_CLUSTER "test"
#define SIM_JOB 4217
#define SIM_NODES 4
#define SIM_CPUS 4 /* on each node */
#define SIM_GPUS 2
#define SIM_STEPS_MAX 64

struct sim_job {
    struct sim_host batch_host;
    struct sim_host nodes[SIM_NODES]; /* n1 and so on */
    struct sim_process *script;       /* the job ends with it */
    struct sim_process *controller;   /* the latest, which may be dead */
    char *comment;
    int exit_code; /* what job_complete was given, or 0 */
    bool has_local_record;

    struct {
        bool on_lease;
        const struct sim_process *stepds[SIM_NODES];
    } steps[SIM_STEPS_MAX];
    uint32_t step_count;

    /* They are called for what the controller has written to the record, and may be NULL. */
    void (*on_document)(const char *text);
    void (*on_events)(const char *lines);
};

extern struct sim_job sim_job;

void sim_start_job(void);

/* Starts a controller, unless one is alive. */
void sim_need_controller(void);
