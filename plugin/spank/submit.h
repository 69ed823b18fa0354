/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>

/* The plugin inside srun, sbatch and salloc, in the order of the hooks. */

void submit_begin(spank_t spank, int argc, char **argv);

/* Settles whether the step is a mesh, before anything is allocated. It may end the command, or hand
 * it over to the launcher. */
void submit_decide(spank_t spank);

/* In srun, once the step exists: opens the mesh. */
void submit_launch(spank_t spank);

void submit_end(void);
