/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/agent/agent.h"

/* The connection to the controller, which is made again whenever it breaks. */

/* Sends a message to the controller, taking the reference. Returns false, and drops it, while there
 * is no connection: send it again from `linked`. */
bool uplink_send(struct agent *agent, json_t *message);

/* All that there was to report has been sent: acknowledges the end, and then lets the step end. It
 * does so within a few seconds also if no controller answers. */
void uplink_finish(struct agent *agent);
