/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <sys/types.h>

/* Under cgroup v1, Slurm signals, suspends and kills what is in the step's freezer group. It keeps
 * slurmstepd in the job's group above, and there the agent would learn of none of this. */
struct freezer;

/* The group of a task, or NULL if it has none of its own below ours. It takes root. */
struct freezer *freezer_open(pid_t task);

/* Moves `agent` into the group, or out of it while that is frozen. Threads may call it at once. */
void freezer_keep(struct freezer *freezer, pid_t agent);

/* Accepts NULL. */
void freezer_close(struct freezer *freezer);
