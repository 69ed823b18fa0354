/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>

#include "plugin/proto/board.h"

/* A thread of slurmstepd that starts the step's agent, and restarts it if it dies or misses its
 * heartbeats. It reads only single bytes from the agent. Every function but create accepts NULL.
 * All but create and destroy also work in a process that shares only slurmstepd's memory. */
struct agent_monitor;

/* Chooses the board's socket names. `lost` is --mesh-lost. Returns NULL on failure. */
struct agent_monitor *agent_monitor_create(spank_t spank, struct board *board, int board_fd,
                                           int64_t lost);

/* Lets the thread start the first agent. */
void agent_monitor_launch(struct agent_monitor *monitor);

/* From now on, agents are signalled and killed together with this task. Call it once, as root. It
 * returns when the sockets are open and the first agent has been exec'ed, or after 2 s. */
void agent_monitor_follow(struct agent_monitor *monitor, pid_t task);

/* Tells the agent that the board has changed. Never blocks, and works in a task's process. */
void agent_monitor_wake_agent(const struct agent_monitor *monitor);

/* Waits for the agent to report the step's end, for at most `grace` plus a few seconds. */
void agent_monitor_finish(struct agent_monitor *monitor, int64_t grace);

void agent_monitor_destroy(struct agent_monitor *monitor);
