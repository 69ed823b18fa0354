/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* The questions that several files of this folder put to slurmctld. Each gives libslurm's reply,
 * for the caller to free, or NULL with `error` filled in. */

#include <slurm/slurm.h>

#include "common/text/error.h"

/* An id gives all the elements of an array, and a leading id all the components of a heterogeneous
 * job. `flags` are 0 or SHOW_DETAIL. errno is ESRCH if Slurm knows no such job, and else EIO. */
job_info_msg_t *query_job(uint32_t id, uint16_t flags, struct error *error);

job_info_msg_t *query_jobs(struct error *error);
job_info_msg_t *query_jobs_of(uid_t uid, struct error *error);
job_step_info_response_msg_t *query_steps(uint32_t job, struct error *error);
node_info_msg_t *query_nodes(struct error *error);
partition_info_msg_t *query_partitions(struct error *error);
slurm_conf_t *query_conf(struct error *error);
