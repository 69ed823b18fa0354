/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/scheduler/plan.h"

/* Has cons_tres choose the cores and devices for a plan. cons_tres can only give every node the
 * same amounts, so it is called once for each size in the plan, and the results are merged. A node
 * that it refuses is excluded from `avail`. */

/* Sets the job's resources. They may overlap those of the jobs in `paused`, which may be NULL. */
bool allocate_plan(const struct plan *plan, struct free_resources *avail, list_t *paused);

/* Whether the allocation would succeed without the jobs in `gone`. */
bool allocate_dry_run(const struct plan *plan, struct free_resources *avail, list_t *gone);

/* Sets the job's total CPUs and GRES from the plan alone, for Slurm's checks of the site's
 * limits. */
void allocate_estimate(const struct plan *plan, const struct job_request *req);
