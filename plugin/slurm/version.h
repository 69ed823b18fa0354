/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* What differs between the releases of libslurm. plugin/scheduler/release.h does the same for the
 * inside of slurmctld. */

#include <slurm/slurm.h>
#include <stdbool.h>

/* Whether a step that gives --cpus-per-gpu and no number of GPUs gets all those of its job, and
 * all its CPUs too. Later releases cut such a step's CPUs down. */
#define VERSION_STEP_TAKES_UNEVEN_GPUS (SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(23, 2, 0))

/* Before 24.11, a shrink marks the job as waiting for a new index from slurmdbd, and updates are
 * refused until it has one. Without slurmdbd that is for ever. */
#define VERSION_SHRINKS_WITHOUT_DBD (SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(24, 11, 0))

/* Up to 24.11 srun waits for its signals. That of 26.05 never sees those that it inherits blocked.
 */
#define VERSION_SRUN_TAKES_BLOCKED_SIGNALS (SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(25, 0, 0))

/* Slurm's plugins for authenticating without munge use symbols that libslurm hides, and so kill a
 * program that loads them. */
#define VERSION_PLUGINS_NEED_HIDDEN_SYMBOLS (SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0))

#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0)
typedef hostlist_t *hostlist_ptr;
#else
typedef hostlist_t hostlist_ptr;
#endif

static inline slurm_step_id_t version_step_id(uint32_t job, uint32_t step)
{
    return (slurm_step_id_t){.job_id = job, .step_id = step, .step_het_comp = NO_VAL};
}

/* 26.05 names a job by a step id where earlier releases take its number. */
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
#define VERSION_JOB(job) version_step_id(job, NO_VAL)
#define VERSION_JOB_REF(job) ((slurm_step_id_t[]){VERSION_JOB(job)})
#define VERSION_JOB_ID(description) (description).step_id.job_id
#define version_load_steps(job, reply, flags)                                                      \
    slurm_get_job_steps(VERSION_JOB_REF(job), reply, flags)
#define version_free_conf slurm_free_conf
#else
#define VERSION_JOB(job) (job)
#define VERSION_JOB_REF(job) (job)
#define VERSION_JOB_ID(description) (description).job_id
#define version_load_steps(job, reply, flags) slurm_get_job_steps(0, job, NO_VAL, reply, flags)
#define version_free_conf slurm_free_ctl_conf
#endif

/* What jobs have taken of a node. */
static inline void version_node_usage(const node_info_t *node, uint16_t *cpus, uint64_t *memory)
{
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
    *cpus = node->alloc_cpus;
    *memory = node->alloc_memory;
#else
    slurm_get_select_nodeinfo(node->select_nodeinfo, SELECT_NODEDATA_SUBCNT, NODE_STATE_ALLOCATED,
                              cpus);
    slurm_get_select_nodeinfo(node->select_nodeinfo, SELECT_NODEDATA_MEM_ALLOC,
                              NODE_STATE_ALLOCATED, memory);
#endif
}
