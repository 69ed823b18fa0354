/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>
#include <stdint.h>

/* Where a slurmstepd's ranks stand in the mesh. Slurm counts within one component. */
struct part {
    uint32_t first_rank;
    uint32_t first_node;
    uint32_t size;  /* of the mesh */
    char node[256]; /* what the mesh calls it: "n1", or "n1+2" if an earlier component has n1 too */
};

/* An ordinary step is all one part. */
struct part parts_find(spank_t spank, const char *node);
