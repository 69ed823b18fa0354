/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Chooses the nodes that doctor checks, and splits them into batches of one srun each. */

#include "plugin/cli/doctor/node_step.h"

/* Which nodes to check. NULL means all. */
struct node_filter {
    const char *partition;
    const char *nodelist;
    bool dry_run; /* only print what would be allocated */
};

/* Checks the nodes of the current job, or else the idle nodes. It prints on stderr what it will
 * allocate, and reports every other node as not checked. */
void node_batches_run(const struct doctor *doctor, const struct node_filter *filter,
                      struct findings *findings);
