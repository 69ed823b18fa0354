/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/agent/agent.h"

/* The agent's dealings with slurmstepd: its beat, its signals, and its death. */

/* Takes in the signals that have come, so that `agent->cancelled` is up to date. */
void parent_read_signals(struct agent *agent);

/* Whether slurmstepd has gone while ranks were running. */
bool parent_is_gone(const struct agent *agent);

/* Lets slurmstepd end the step, and breaks the event loop. */
void parent_release(struct agent *agent);
