/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/agent/agent.h"

/* The control socket to slurmstepd, which carries the agent's heartbeat and shows slurmstepd's
 * death. */

/* Also tells slurmstepd whether the job is suspended. */
void stepd_send_heartbeat(const struct agent *agent);

/* Whether slurmstepd has reaped every task on this node. */
bool stepd_all_tasks_exited(const struct agent *agent);

/* Lets slurmstepd end the step, and breaks the event loop. */
void stepd_release(struct agent *agent);
