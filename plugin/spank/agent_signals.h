/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The agent learns of a cancel or a suspension by receiving the step's signals. In two cases Slurm
 * would not send them to it, and this module makes up for that:
 *
 * - Under cgroup v1, Slurm signals only the step's freezer cgroup, and slurmstepd stays in
 *   the job's cgroup above it. So the agent is moved into the step's cgroup.
 * - The agent cannot join the tasks' process group under proctrack/pgid, nor run in a frozen
 *   cgroup. So a proxy process takes its place there, and reports each signal.
 *
 * In all calls `agent` is 0 if none is running, and `must_run` is false during a suspension. */
struct agent_signals {
    pid_t proxy;  /* or 0 */
    int proxy_fd; /* readable when agent_signals_forward has work; or -1 */
    bool has_freezer;
    /* These stay open, since slurmstepd at times sets its effective uid to the user's. */
    int step_procs;
    int job_procs;
    int freezer_state;
    pid_t moved_agent; /* the agent that is in the step's cgroup, or 0 */
};

#define AGENT_SIGNALS_INIT ((struct agent_signals){.proxy_fd = -1})

/* From now on the agent is to get the same signals as this task. Needs root. */
void agent_signals_follow(struct agent_signals *signals, pid_t task);

/* Moves the agent into the step's cgroup; or out, if that is frozen and the agent must run. Returns
 * true while it is outside, and the caller should then call again soon. */
bool agent_signals_move_agent(struct agent_signals *signals, pid_t agent, bool must_run);

/* Sends the agent the signals that the proxy has received, or SIGKILL if the proxy has died. */
void agent_signals_forward(struct agent_signals *signals, pid_t agent);

/* Continues an agent that must run, or stops it if a suspension has stopped the proxy. */
void agent_signals_stop_or_continue(const struct agent_signals *signals, pid_t agent,
                                    bool must_run);

/* Leaves no zombie, which would keep Slurm waiting for the step's process group to empty. */
void agent_signals_close(struct agent_signals *signals);
