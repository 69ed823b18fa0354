/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Asks Slurm about a job's steps. */

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/text/error.h"

/* Which ranks a step has on each of its nodes: {"n1": "0-3", "n2": "4-7"}. */
json_t *step_layout(uint32_t job, uint32_t step, struct error *error);

/* A heterogeneous step's components, in the order of their ranks: [{job, group, layout}]. Each
 * layout counts from 0. `job` may be that of any of them. */
json_t *step_components(uint32_t job, uint32_t step, struct error *error);

enum step_presence {
    STEP_NO_ANSWER,
    STEP_ABSENT, /* slurmd answers, and the step has no process there */
    STEP_PRESENT,
};

/* Asks that node for the step's processes. It may block for Slurm's MessageTimeout. */
enum step_presence step_probe(uint32_t job, uint32_t step, const char *node);

/* A new array of the ids of the job's steps whose srun has `options` in its command line; NULL if
 * slurmctld does not answer. */
json_t *step_list_with_options(uint32_t job, const char *options);

/* A new object whose keys are the nodes where the job has a process outside its steps and its
 * script: an ssh session that Slurm has adopted, or a command in salloc's interactive step. It asks
 * each node, and a node that does not answer is included. NULL if slurmctld does not answer. */
json_t *step_shell_nodes(uint32_t job);
