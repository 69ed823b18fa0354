/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/text/error.h"

/* What a job still holds, and how it is ended. */
struct job_status {
    bool running; /* or suspended; and not being preempted */
    bool batch;
    bool requeue; /* Slurm may run it again */
    char batch_host[256];
    json_t *nodes; /* their names. A job with --no-kill loses those that go down */
};

/* A job that slurmctld has forgotten is one that does not run. */
int job_status_load(struct job_status *job_status, uint32_t job, struct error *error);
void job_status_clear(struct job_status *job_status);

/* Both end a job that srun made: as COMPLETED or FAILED with `exit_code`, or as CANCELLED. */
int job_complete(uint32_t job, int exit_code, struct error *error);
int job_complete_cancelled(uint32_t job, struct error *error);

/* Requeues a job if it allows that, and else cancels it. */
int job_requeue_or_cancel(const struct job_status *job_status, uint32_t job, struct error *error);
