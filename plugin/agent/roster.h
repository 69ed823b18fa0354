/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/agent/agent.h"

/* The roster follows the ranks on the board, and reports what has changed. See also agent.h. */

bool roster_all_exited(const struct agent *agent);

/* Sends what is due, and ends the agent's work if nothing is left to watch. */
void roster_review(struct agent *agent);
