/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/agent/agent.h"

/* Finds the processes that descend from this step's ranks, including those whose parent has died.
 * It never finds a process of another job or step, whatever environment that has inherited. */

typedef void orphan_visitor(struct rank *rank, pid_t pid, void *arg);

/* Reads the environment of each of the user's processes on the node. */
void orphans_visit(struct agent *agent, orphan_visitor *visit, void *arg);
