/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/agent/agent.h"

/* Follows the ranks' starts and exits on the board, and reports changes to the controller. */

/* Call it after changing `rank`. It schedules a report, and calls the `rank_changed` hooks. */
void ranks_mark_changed(struct rank *rank);

/* Under `respawn`, exits and new incarnations come from the supervisor instead of the board. */
void ranks_record_exit(struct rank *rank, int wait_status);
void ranks_record_respawn(struct rank *rank, pid_t pid, uint32_t incarnation, int64_t started);

/* Sends the reports that are due, and ends the agent's work if nothing is left to watch. */
void ranks_report(struct agent *agent);

/* Whether some rank is being stopped and has not had its SIGKILL yet. */
bool ranks_are_stopping(const struct agent *agent);
