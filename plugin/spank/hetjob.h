/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>
#include <stdbool.h>
#include <stdint.h>

/* Makes one mesh of a heterogeneous srun. A variable that a plugin sets after the step is created
 * reaches only one component, unless --export names it. So srun parses all components, and then
 * execs itself with such an --export for each, and with bundles turned into Slurm's options. */

/* Slurm's own limit. It also bounds the work that a user can cause root in slurmstepd. */
#define HETJOB_COMPONENTS_MAX 128

/* For srun's slurm_spank_init, before anything changes the environment. */
void hetjob_init(void);

/* For each call of srun's init_post_opt. Returns whether more components follow. After the last
 * component of a mesh it execs srun and does not return. */
bool hetjob_collect(bool is_mesh);

/* A slurmstepd's place in the mesh. Slurm numbers ranks and nodes within one component. */
struct het_component {
    uint32_t first_rank;
    uint32_t first_node;
    uint32_t mesh_size;
    char node[256]; /* the name in the mesh: "n1", or "n1+2" if an earlier component has n1 too */
};

/* In slurmstepd. An ordinary step is a single component. */
struct het_component hetjob_find_component(spank_t spank, const char *node);
