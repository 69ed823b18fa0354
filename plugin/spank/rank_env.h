/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>

#include "plugin/proto/board.h"

/* Sets a rank's environment: the MESH_ variables, sd_notify's and PyTorch's. */

/* In user_init: sets what all ranks share. Sets the board's `port_taken` if rank 0 is on this node
 * and its MASTER_PORT is in use. */
void rank_env_set_for_step(spank_t spank, struct board *board, const struct settings *settings);

/* In task_init, after the rank is bound to its GPUs. Also removes our internal variables.
 * `has_agent` means that an agent listens on the board's sockets. */
void rank_env_set_for_rank(spank_t spank, const struct board *board,
                           const struct settings *settings, uint32_t local, bool has_agent);

/* In slurmstepd after it has forked its tasks, so that a task epilog does not get the placeholders
 * for the ranks' own values. */
void rank_env_unset_placeholders(spank_t spank);

/* In an srun, sbatch or salloc that a rank runs: removes the variables of the rank's mesh, so that
 * they do not reach another step or job. */
void rank_env_drop_inherited(void);
