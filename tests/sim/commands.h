/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "tests/sim/model.h"

/* Scripted commands: srun with its helper and its launcher, and smesh. Each returns at once, and
 * does its work as time passes. */

struct sim_run *sim_srun(struct sim_srun srun);

/* `ranks` is NULL for the whole mesh. */
void sim_smesh_stop(struct sim_run *run, const char *ranks);

/* `options` are as in struct sim_srun. */
void sim_smesh_update(struct sim_run *run, const char *options);

struct sim_lease *sim_smesh_lease_acquire(const char *bundles, int64_t ttl);

/* For a lease that is not granted yet, it ends the command that waits. */
void sim_smesh_lease_release(struct sim_lease *lease);
