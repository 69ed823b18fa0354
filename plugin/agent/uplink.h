/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/agent/agent.h"

/* The connection to the controller. It reconnects after any break, and dispatches the controller's
 * messages to the services. */

/* Sends a message to the controller, taking the reference. Returns false, and drops it, while there
 * is no connection: send it again from the `connected` hook. */
bool uplink_send(struct agent *agent, json_t *message);

/* Call it once everything is reported. It sends `done`, and releases slurmstepd when the controller
 * answers, or after a few seconds without an answer. */
void uplink_finish(struct agent *agent);
