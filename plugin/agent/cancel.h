/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/agent/agent.h"

/* Tells the ends that Slurm's signals caused from the failures of ranks that had survived one. */

/* Slurm has just sent the step a signal that may end it. */
void cancel_note(struct agent *agent, int signal);

/* Slurm has just sent it SIGUSR1 or SIGUSR2. These ask a program to do something and run on, so
 * they explain only a death of that very signal. */
void cancel_note_user_signal(struct agent *agent, int signal);

/* Whether Slurm has begun to end the step, as on scancel or at a time limit. A signal that a user
 * merely has it deliver does not count. */
bool cancel_is_under_way(const struct agent *agent);

/* For a rank that has exited: the signal from Slurm or from its terminal that explains it, or 0. */
int cancel_cause(const struct rank *rank);

/* Whether the rank ended when an earlier agent was killed, which may have taken news of a signal
 * with it. */
bool cancel_may_be_missed(const struct rank *rank);

/* How long the report of the rank's exit must wait for a signal that may be on its way. */
int64_t cancel_hold_time(const struct rank *rank);
