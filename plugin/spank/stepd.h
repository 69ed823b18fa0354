/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>

/* The plugin's hooks in slurmstepd, in the order in which Slurm calls them. Nothing from the user's
 * side is trusted here. A failure stops the tracking, and never the step.
 *
 * Under SlurmdParameters=contain_spank, user_init, task_post_fork and task_exit each run in a
 * short-lived process that shares only slurmstepd's memory. So init_post_opt creates every thread
 * and descriptor that must last, and the later hooks only use them. */

void stepd_init_post_opt(spank_t spank);
void stepd_user_init(spank_t spank);
void stepd_task_post_fork(spank_t spank);

/* In the task's own process, before it is exec'ed. */
int stepd_task_init(spank_t spank);

void stepd_task_exit(spank_t spank);
void stepd_exit(void);
