/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>

/* The plugin inside slurmstepd, in the order of the hooks. All that the user's side sent is
 * untrusted here. Whatever goes wrong costs tracking, and never the step.
 *
 * Under SlurmdParameters=contain_spank, user_init, task_post_fork and task_exit each run in a
 * short-lived process that shares only slurmstepd's memory. So stepd_prepare makes every thread and
 * every descriptor that must last, and the later hooks only use them. */

void stepd_prepare(spank_t spank);
void stepd_begin(spank_t spank);
void stepd_task_forked(spank_t spank);

/* In the task's own process, before it is exec'ed. */
int stepd_task_begin(spank_t spank);

void stepd_task_end(spank_t spank);
void stepd_end(void);
