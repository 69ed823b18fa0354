/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>

/* Which processes get a step's signals under this site's ProctrackType. */

/* Whether only slurmstepd's children get them. It may read cgroup.conf. */
bool proctrack_signals_only_tasks(void);

/* Whether only the tasks' process group gets them. */
bool proctrack_signals_process_group(void);
