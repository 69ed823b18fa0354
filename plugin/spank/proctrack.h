/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>

/* Whether this site's Slurm sends a step's signals only to the children of slurmstepd, and not to
 * every process of the step. It may read cgroup.conf. */
bool proctrack_signals_only_tasks(void);

/* Whether it sends them to the tasks' process group. */
bool proctrack_signals_process_group(void);
