/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

#include "common/pool/offers.h"

/* What a job has of Slurm's nodes, and how it gives them back. All of these ask slurmctld. */

/* Replaces `offers` by the CPUs, memory and GPUs that a running job has on each of its nodes. Of a
 * heterogeneous job it is the one component. */
int allocation_load(uint32_t job, struct offers *offers, struct error *error);

/* Replaces `offers` by what no job has, on each node. One that takes no jobs offers nothing. */
int allocation_load_cluster(struct offers *offers, struct error *error);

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

/* Leaves the job only the nodes in `keep`, which has commas between. errno is ENOTSUP if there is
 * no point in trying again. */
int allocation_shrink(uint32_t job, const char *keep, struct error *error);

/* Has salloc, or the job's output file, show a line. */
void allocation_tell(uint32_t job, const char *line);

/* Returns 0 also if the job has ended already. */
int allocation_cancel(uint32_t job);

/* The one running job that a salloc of `session` has asked for since the wall time `since`; or 0.
 */
uint32_t allocation_of_salloc(pid_t session, int64_t since, struct error *error);

/* Whether a name or an address from Slurm, such as a job's AllocNode, is this host. */
bool allocation_is_this_host(const char *name);

/* The GPUs in a list such as "gpu:a100:2(IDX:0,3),nic:1" or "gpu(CNT:2)", up to the line's end. */
int64_t allocation_count_gpus(const char *list);
