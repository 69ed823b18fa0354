/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/agent/agent.h"

/* The roster follows the ranks on the board, and reports what has changed. */

/* Has the controller told of a change to `rank`, soon. */
void roster_touch(struct rank *rank);

/* For `respawn`: the rank's process has ended so; it runs again as a new incarnation. */
void roster_exit(struct rank *rank, int wait_status);
void roster_rebirth(struct rank *rank, pid_t pid, uint32_t incarnation);

bool roster_all_exited(const struct agent *agent);

/* Sends what is due, and ends the agent's work if nothing is left to watch. */
void roster_review(struct agent *agent);
