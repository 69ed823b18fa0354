/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/agent/agent.h"

/* The agent gets every signal that Slurm sends the step, and so learns of a cancel or a suspension.
 * This module records those signals in struct agent, and reports them to the controller. */

/* Reads the pending signals, so that struct agent is up to date. */
void signals_read(struct agent *agent);
