/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/mesh_nodes.h"

/* Edits an attempt's `srun` to run on the working nodes, and hides the spares from its ranks.
 * Without bundles Slurm still distributes the ranks, so rank 0 is on the step's first node and all
 * of Slurm's variables are set. Returns a descriptor that srun must inherit and the caller close,
 * or 0 if it needs none, or -1. */
int step_nodes_apply(struct mesh_nodes *mesh, struct launcher *launcher, struct cmdline *srun,
                     struct error *error);
