/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>

#include "plugin/proto/board.h"
#include "plugin/spank/supervisor.h"

/* slurmstepd's part in `respawn`: it puts a supervisor in front of each rank. */
struct respawn;

/* Makes slurmstepd the heir of the step's orphans. Returns NULL with errno set. */
struct respawn *respawn_create(const struct board *board, uint32_t restarts);

/* Last in task_init. Returns 0 for Slurm to go on to its exec; or -1, having logged why. */
int respawn_begin_task(const struct respawn *respawn, spank_t spank, uint32_t slot);

/* What the supervisors say of their ranks, which is not to be trusted. */
const struct supervision *respawn_supervision(const struct respawn *respawn);

/* After the last task's exit. `group` is the tasks' process group under proctrack/pgid. */
void respawn_finish(struct respawn *respawn, pid_t group);
