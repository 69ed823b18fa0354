/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Under cgroup v1, Slurm signals, suspends and kills what is in the step's freezer group. It keeps
 * slurmstepd in the job's group above, and there the agent would learn of none of this. */
struct freezer;

/* The group of a task, or NULL if it has none of its own below ours. It takes root. */
struct freezer *freezer_open(pid_t task);

bool freezer_is_frozen(const struct freezer *freezer);
void freezer_add(const struct freezer *freezer, pid_t pid);

/* Moves `agent` into the group. While that is frozen, it moves it out if it `must_run`. Returns
 * whether it is outside. */
bool freezer_keep(struct freezer *freezer, pid_t agent, bool must_run);

/* Accepts NULL. */
void freezer_close(struct freezer *freezer);
