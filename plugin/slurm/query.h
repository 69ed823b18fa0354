/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* The calls to slurmctld that several files of this directory make. Each returns libslurm's reply,
 * for the caller to free, or NULL with `error` filled in. */

#include <slurm/slurm.h>

#include "common/wire/sigpipe.h"
#include "plugin/slurm/conf.h"

/* Wraps every libslurm call that talks to a daemon, and keeps its result and errno. Such a call
 * needs slurm.conf to be loaded, and asks munged for a credential. */
#define RPC(call)                                                                                  \
    __extension__({                                                                                \
        struct sigpipe rpc_before;                                                                 \
                                                                                                   \
        conf_load();                                                                               \
        sigpipe_block(&rpc_before);                                                                \
                                                                                                   \
        __typeof__(call) rpc_result = (call);                                                      \
                                                                                                   \
        sigpipe_restore(&rpc_before);                                                              \
        rpc_result;                                                                                \
    })

/* The reply for an array's id has all its elements, and that for a heterogeneous job's leader has
 * all its components. `flags` are 0 or SHOW_DETAIL. errno is ESRCH if Slurm knows no such job, and
 * else EIO. */
job_info_msg_t *query_job(uint32_t id, uint16_t flags, struct error *error);

/* The record with exactly that id, or NULL. `reply` may be NULL. */
const job_info_t *query_find_job(const job_info_msg_t *reply, uint32_t id);

job_info_msg_t *query_jobs(struct error *error);
job_info_msg_t *query_jobs_of(uid_t uid, struct error *error);
job_step_info_response_msg_t *query_steps(uint32_t job, struct error *error);
node_info_msg_t *query_nodes(struct error *error);
partition_info_msg_t *query_partitions(struct error *error);
slurm_conf_t *query_conf(struct error *error);
