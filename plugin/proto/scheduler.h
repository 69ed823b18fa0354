/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* The lines that the plugins add to `scontrol show config`. Each says "yes" or "no". */
#define KEY_BUNDLES "MeshBundles"
#define KEY_RECLAIM "MeshReclaim"

/* Where Slurm takes no such lines, they add these to the SchedulerParameters that it shows. The
 * value is the second at which slurmctld started, so that a copy which `scontrol write config` has
 * put into slurm.conf means nothing. */
#define PARAMETER_BUNDLES "mesh_bundles="
#define PARAMETER_RECLAIM "mesh_reclaim="
