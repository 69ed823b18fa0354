/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

#include "common/pool/offers.h"

/* Reads and shrinks a job's allocation. All of these ask slurmctld. */

/* Replaces `offers` by the CPUs, memory and GPUs that a running job has on each of its nodes. For a
 * heterogeneous job, only that component counts. */
int allocation_load(uint32_t job, struct offers *offers, struct error *error);

/* The indexes of a running job's GPUs, for the nodes where it has any: {"n1": "0-1,3"}. */
json_t *allocation_gpus(uint32_t job, struct error *error);

/* A new object whose keys are the nodes where a step of the user's runs, in any component of the
 * job. The batch script and salloc's shell are not such steps. While the job is suspended, or its
 * nodes boot, all of its nodes count. */
json_t *allocation_busy_nodes(uint32_t job, struct error *error);

enum shrinking {
    SHRINKING_WORKS,
    SHRINKING_LOCKS_JOB, /* after one shrink, Slurm refuses every other update of the job */
    SHRINKING_UNKNOWN
};

enum shrinking allocation_shrinking(void);

/* Shrinks the job to the comma-separated nodes in `keep`. errno is ENOTSUP if a retry is futile. */
int allocation_shrink(uint32_t job, const char *keep, struct error *error);

/* Prints a line in salloc's terminal, or in the job's output file. */
void allocation_notify(uint32_t job, const char *line);
