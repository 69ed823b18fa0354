/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/agent/agent.h"

/* Decides whether a rank's exit was caused by a signal from Slurm, or is a failure of its own. */

/* To end a step, Slurm sends SIGCONT to all its processes, and within this time SIGTERM. */
#define SIGCONT_LEAD SECOND

/* Whether Slurm has begun to end the step, as on scancel or at a time limit. `scancel --signal`
 * does not count. */
bool cancel_is_under_way(const struct agent *agent);

/* The signal from Slurm or the terminal that explains a rank's exit, or 0. */
int cancel_cause(const struct rank *rank);

/* Whether the rank ended just as an earlier agent was killed, which may have left a signal
 * unreported. */
bool cancel_may_be_missed(const struct rank *rank);

/* How long the report of the rank's exit must wait for a signal that may be on its way. */
int64_t cancel_hold_time(const struct rank *rank);
