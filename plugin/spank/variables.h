/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>

#include "plugin/proto/board.h"

/* What a rank finds in its environment. */

/* Sets what all ranks share. Notes on the board if rank 0 is here and its MASTER_PORT is taken. */
void variables_set_for_step(spank_t spank, struct board *board, const struct settings *settings);

/* Call it once the rank is bound to its GPUs. `served` says that an agent answers on the board's
 * sockets. */
void variables_set_for_rank(spank_t spank, const struct board *board,
                            const struct settings *settings, uint32_t local, bool served);

/* In slurmstepd, once it has forked its tasks: removes what stood in for their own values, which a
 * task epilog would get. */
void variables_end_forking(spank_t spank);

/* Removes the variables that our own programs pass on. */
void variables_hide_ours(spank_t spank);

/* In an srun, sbatch or salloc that a rank runs: removes what the rank's mesh had set, so that it
 * does not reach another step or job. */
void variables_drop_inherited(void);
