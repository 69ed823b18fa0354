/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Reads, updates and ends Slurm jobs. Like most of this directory, these functions block on
 * slurmctld, so the controller calls them from its work queue. */

#include <jansson.h>
#include <stdbool.h>

#include "common/text/error.h"
#include "common/wire/identity.h"

#define HOST_MAX 256

enum job_phase {
    JOB_IS_PENDING,
    JOB_IS_RUNNING,
    JOB_IS_SUSPENDED,
    JOB_IS_OVER
};

/* What slurmctld knows of a job. */
struct job {
    struct identity identity;
    char label[32];    /* as squeue prints it: 42 or 42_7 */
    int64_t submitted; /* distinguishes it from an earlier job with the same id */
    enum job_phase phase;
    int64_t suspended; /* when it was last suspended or resumed, or 0 */
    bool batch;
    char batch_host[HOST_MAX]; /* the job's first node */
    char alloc_host[HOST_MAX]; /* where sbatch, salloc or srun ran */
};

/* A job id as squeue prints it: 42, or with a separator and an index, 42_7 or 42+1. */
struct job_name {
    uint32_t id;
    char separator;
    uint32_t index;
};

/* errno is EINVAL if `name` has none of those forms. */
int job_name_parse(struct job_name *parsed, const char *name, struct error *error);

/* Loads the job with that name; for a heterogeneous job, its leader. errno is ESRCH if there is
 * none. */
int job_load(struct job *job, const char *name, struct error *error);

/* The job's Comment, for the caller to free; "" if it has none. */
char *job_read_comment(uint32_t job, struct error *error);
int job_write_comment(uint32_t job, const char *comment, struct error *error);

/* Cancels the job, as scancel does. A job that has already ended is not an error. */
int job_cancel(uint32_t job, struct error *error);

/* A new object whose keys are the hosts of the job's running sruns. */
json_t *job_srun_hosts(uint32_t job);

/* A user's jobs that hold an allocation: {label: restart count}. */
json_t *job_list_running(uid_t uid);

/* The id of the one running job that a salloc in `session` has submitted since the wall time
 * `since`; or 0. */
uint32_t job_of_salloc(pid_t session, int64_t since, struct error *error);

/* What the launcher needs to know of its job, or of its own component of a heterogeneous job. */
struct job_status {
    bool running; /* or suspended; and not being preempted */
    bool batch;
    bool requeue; /* Slurm may run it again */
    char batch_host[HOST_MAX];
    json_t *nodes; /* their names. A job with --no-kill loses those that go down */
};

/* A job that slurmctld no longer knows loads as not running. */
int job_status_load(struct job_status *status, uint32_t job, struct error *error);
void job_status_clear(struct job_status *status);

/* Both end a job that srun made: as COMPLETED or FAILED with `exit_code`, or as CANCELLED. */
int job_complete(uint32_t job, int exit_code, struct error *error);
int job_complete_cancelled(uint32_t job, struct error *error);

/* Requeues the job if it may be requeued, and else cancels it. */
int job_requeue_or_cancel(const struct job_status *status, uint32_t job, struct error *error);
