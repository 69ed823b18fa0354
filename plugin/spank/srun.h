/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>

/* The plugin's hooks in srun, sbatch and salloc, in the order in which Slurm calls them. */

void srun_init(int argc, char **argv);

/* Decides whether the step is a mesh, before anything is allocated. It may exit, or exec the
 * launcher. */
void srun_init_post_opt(spank_t spank);

/* Only in srun, once the step exists: opens the mesh. */
void srun_local_user_init(spank_t spank);
