/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Who uses a job's resources, and who may. These ask slurmctld. */

/* A new array of the numbers of the job's steps whose srun has `options` in its command line; NULL
 * if Slurm does not say. */
json_t *usage_steps_with(uint32_t job, const char *options);

/* A new object whose keys are the nodes where something runs in the job outside its steps and its
 * script: an ssh session that Slurm has adopted, or a command in salloc's interactive step. It asks
 * each node, and one that does not answer counts. NULL if slurmctld does not say. */
json_t *usage_shell_nodes(uint32_t job);

/* Whether PrivateData hides the nodes or the partitions from this user. It asks no daemon. */
bool usage_nodes_are_private(void);

/* Whether a step can open only the devices that Slurm gave it, or that cannot be ruled out. */
bool usage_devices_are_constrained(void);
