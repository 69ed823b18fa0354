/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/agent/agent.h"

/* Stops ranks with all their processes: SIGTERM, and after the grace SIGKILL. */

void stopper_stop_all(struct agent *agent, const char *reason, int64_t grace);

/* Whether processes of a stopped rank are still using their grace. */
bool stopper_is_busy(const struct agent *agent);

/* Whether the rank is to be stopped, even if it had died by itself first. */
bool stopper_has_sentenced(const struct rank *rank);
