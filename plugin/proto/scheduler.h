/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* How the scheduler plugins announce themselves to clients. What a job tells them is in
 * common/scheduler/hints.h and lease_mark.h. */

/* The lines that the plugins add to `scontrol show config`. Each says "yes" or "no". */
#define KEY_BUNDLES "MeshBundles"
#define KEY_RECLAIM "MeshReclaim"

/* On releases without such lines, they add these to the SchedulerParameters that Slurm shows. The
 * value is slurmctld's start time, so that a copy saved by `scontrol write config` is ignored. */
#define PARAMETER_BUNDLES "mesh_bundles="
#define PARAMETER_RECLAIM "mesh_reclaim="
