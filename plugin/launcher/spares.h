/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/mesh_nodes.h"

/* Applies --mesh-spares before the first attempt: sizes the job and the step, and picks the spares.
 *
 * Spares that a command only inherits, from its job or the site, never break it. In place of
 * failing for them, these functions print why, unset --mesh-spares, and succeed. */

/* For srun: refuses the options that cannot work with spares. */
int spares_check_step(struct launcher *launcher, struct error *error);

/* For sbatch and salloc: refuses a -N that leaves no working node. */
int spares_check_job(struct launcher *launcher, struct error *error);

/* Adds the spares to srun's `request` for a new job. The -N of sbatch or salloc includes them
 * already, so there it only spreads the tasks evenly. */
int spares_size_job(struct launcher *launcher, struct cmdline *request, struct error *error);

/* Fills an empty `mesh` with the job's nodes. The user's suspects become spares first, and then the
 * last nodes. Unless it runs on bundles, `srun` is sized for the working nodes. */
int spares_choose(struct launcher *launcher, const struct job_status *job_status,
                  struct mesh_nodes *mesh, struct cmdline *srun, struct error *error);
