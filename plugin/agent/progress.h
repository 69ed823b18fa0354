/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/agent/agent.h"

/* Tells the controller when this node's ranks fall silent, and when they make progress again. It
 * reads only what is cheap: sd_notify messages, I/O by the main thread of a rank's program, a
 * script's move to its next command, and bulk I/O by any process of a rank. */

/* Reads the counters now, reports a change, and schedules the next check. */
void progress_check(struct agent *agent);
