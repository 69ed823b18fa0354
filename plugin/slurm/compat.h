/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* What differs between the releases of libslurm. plugin/scheduler/compat.h does the same for the
 * inside of slurmctld. configure detects the types and functions (m4/slurm_features.m4). Only
 * differences in behaviour, which no header shows, are tested by version number. */

#include <slurm/slurm.h>
#include <stdbool.h>

#include "config.h"

/* Whether a step that gives --cpus-per-gpu and no number of GPUs gets all those of its job, and
 * all its CPUs too. Later releases cut such a step's CPUs down. */
#define COMPAT_STEP_TAKES_UNEVEN_GPUS (SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(23, 2, 0))

/* Before 24.11, a shrink marks the job as waiting for a new index from slurmdbd, and updates are
 * refused until it has one. Without slurmdbd that is for ever. */
#define COMPAT_SHRINKS_WITHOUT_DBD (SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(24, 11, 0))

/* Up to 24.11, srun waits for its signals. In 26.05 it misses those that it inherits blocked. */
#define COMPAT_SRUN_TAKES_BLOCKED_SIGNALS (SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(25, 0, 0))

/* Slurm's plugins for authenticating without munge use symbols that libslurm hides, so a program
 * that loads them dies. */
#define COMPAT_PLUGINS_NEED_HIDDEN_SYMBOLS (SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0))

#ifdef HAVE_SLURM_HOSTLIST_STRUCT
typedef hostlist_t *hostlist_ptr;
#else
typedef hostlist_t hostlist_ptr;
#endif

static inline slurm_step_id_t compat_step_id(uint32_t job, uint32_t step)
{
    return (slurm_step_id_t){.job_id = job, .step_id = step, .step_het_comp = NO_VAL};
}

/* How slurm_load_job, slurm_kill_job, slurm_notify_job and slurm_requeue name a job. */
#ifdef HAVE_SLURM_JOB_BY_STEP_ID
#define COMPAT_JOB(job) compat_step_id(job, NO_VAL)
#else
#define COMPAT_JOB(job) (job)
#endif

/* How slurm_complete_job names a job. */
#ifdef HAVE_SLURM_COMPLETE_BY_STEP_ID
#define COMPAT_JOB_REF(job) ((slurm_step_id_t[]){compat_step_id(job, NO_VAL)})
#else
#define COMPAT_JOB_REF(job) (job)
#endif

#ifdef HAVE_SLURM_DESC_STEP_ID
#define COMPAT_JOB_ID(description) (description).step_id.job_id
#else
#define COMPAT_JOB_ID(description) (description).job_id
#endif

/* Whether the extern step holds a process of its own. No header shows it. */
#define COMPAT_EXTERN_SLEEPS (SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(25, 5, 0))

#ifdef HAVE_SLURM_FREE_CTL_CONF
#define compat_free_conf slurm_free_ctl_conf
#else
#define compat_free_conf slurm_free_conf
#endif

static inline int compat_load_steps(uint32_t job, job_step_info_response_msg_t **reply,
                                    uint16_t flags)
{
#ifdef HAVE_SLURM_STEPS_BY_STEP_ID
    slurm_step_id_t all = compat_step_id(job, NO_VAL);

    return slurm_get_job_steps(&all, reply, flags);
#else
    return slurm_get_job_steps(0, job, NO_VAL, reply, flags);
#endif
}

/* The CPUs and memory that are allocated on a node. */
static inline void compat_node_usage(const node_info_t *node, uint16_t *cpus, uint64_t *memory)
{
#ifdef HAVE_SLURM_NODE_ALLOC_CPUS
    *cpus = node->alloc_cpus;
    *memory = node->alloc_memory;
#else
    slurm_get_select_nodeinfo(node->select_nodeinfo, SELECT_NODEDATA_SUBCNT, NODE_STATE_ALLOCATED,
                              cpus);
    slurm_get_select_nodeinfo(node->select_nodeinfo, SELECT_NODEDATA_MEM_ALLOC,
                              NODE_STATE_ALLOCATED, memory);
#endif
}
