/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/agent/agent.h"

/* Finds the processes of this step that came from a rank, also those that have lost their parent.
 * A process of another job or step is never among them, whatever it has inherited. */

typedef void orphan_visitor(struct rank *rank, pid_t pid, void *arg);

/* Reads the environment of each of the user's processes on the node. */
void orphans_visit(struct agent *agent, orphan_visitor *visit, void *arg);
