/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/scheduler/plan.h"

/* cons_tres chooses the cores and devices for a plan. It can only give all nodes the same, so it is
 * asked once for each size of portion, and the answers are joined. A node on which it refuses is
 * struck from the census. */

/* Gives the job its resources, beside the jobs in `paused`, which may be NULL. */
bool carve_allocate(const struct plan *plan, struct census *census, list_t *paused);

/* Only finds out whether it could, were the jobs in `gone` out of the way. */
bool carve_probe(const struct plan *plan, struct census *census, list_t *gone);

/* Notes what the plan comes to without asking, for the site's limits to be checked against. */
void carve_estimate(const struct plan *plan, const struct demand *demand);
