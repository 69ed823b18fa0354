/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "tests/sim/model.h"

/* Scripted Slurm: each step's slurmstepds with their boards and real agents, Slurm's signals, and
 * the faults of nodes. */

/* How long Slurm waits between SIGTERM and SIGKILL, and for a node that does not answer. */
#define SIM_KILL_WAIT (10 * SECOND)
#define SIM_SLURMD_TIMEOUT (40 * SECOND)

/* The run's next attempt, with rank N on hosts[N]. Nothing runs until it is launched. */
struct sim_step *sim_create_step(struct sim_run *run, struct sim_host *const *hosts, uint32_t size);

/* `on_end` is called when srun would exit, with the code that it would return. */
void sim_launch_step(struct sim_step *step, void (*on_end)(struct sim_step *step, int exit_code));

/* scancel --signal, on the run's latest step. */
void sim_scancel_signal(struct sim_run *run, int signal);

/* These end the run, so that no attempt follows. */
void sim_scancel(struct sim_run *run);
void sim_ctrl_c(struct sim_run *run);

/* What Slurm does when a step's srun is killed. */
void sim_kill_step(struct sim_step *step);

/* scontrol suspend and resume. The controller runs on, as under salloc. */
void sim_suspend(void);
void sim_resume(void);

/* Faults, by the node's name. A cut-off node's processes run on, and a frozen node's do not. */
void sim_cut_off_node(const char *node, int64_t duration);
void sim_freeze_node(const char *node, int64_t duration);
void sim_kill_node(const char *node);
void sim_kill_agent(struct sim_run *run, const char *node);
void sim_kill_stepd(struct sim_run *run, const char *node);

struct sim_host *sim_node(const char *name);
