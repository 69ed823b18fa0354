/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/agent/agent.h"

/* The connection to the controller, which is made again whenever it breaks. See also uplink_send.
 */

/* All that there was to report has been sent: acknowledges the end, and then lets the step end. It
 * does so within a few seconds also if no controller answers. */
void uplink_finish(struct agent *agent);
