/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>

/* Makes a heterogeneous srun one mesh. What a plugin sets once the step exists reaches only one of
 * the components, unless --export names it. So srun is left to parse all of them, and is then run
 * again with such an --export for each, and with a component's bundles as Slurm's own counts. */

/* For srun's slurm_spank_init, before anything changes the environment. */
void joint_begin(void);

/* For each call of srun's init_post_opt. After the last component of a
 * mesh it does not return. Returns whether more components are to come before anything is decided.
 */
bool joint_collect(bool is_mesh);
