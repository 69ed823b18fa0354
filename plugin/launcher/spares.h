/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/restart/lineup.h"
#include "plugin/launcher/launch.h"
#include "plugin/slurm/tenure.h"

/* What --mesh-spares does to the command line before the first attempt. */

/* Refuses the options that cannot work with spares. */
int spares_check(const struct launch *launch, struct error *error);

/* For sbatch and salloc: refuses a -N that leaves no node to work on. */
int spares_check_job(const struct launch *launch, struct error *error);

/* Makes srun's `request` for a new job larger by the spares. */
int spares_request(const struct launch *launch, struct invocation *request, struct error *error);

/* Fills an empty `lineup` with the job's nodes. The user's suspects are the first to stand by, and
 * then the last nodes. Unless it runs on bundles, `srun` is kept to the others. */
int spares_set_aside(const struct launch *launch, const struct tenure *tenure,
                     struct lineup *lineup, struct invocation *srun, struct error *error);
