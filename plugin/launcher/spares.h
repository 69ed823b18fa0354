/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/crew.h"

/* What --mesh-spares does to the command line before the first attempt.
 *
 * Spares that a command only inherits, from its job or the site, never break it. Where the first
 * four would fail for them, they say why, take the spares out of the settings, and succeed. */

/* Refuses the options that cannot work with spares. */
int spares_check(struct launch *launch, struct error *error);

/* For sbatch and salloc: refuses a -N that leaves no node to work on. */
int spares_check_job(struct launch *launch, struct error *error);

/* Makes srun's `request` for a new job larger by the spares. That of sbatch or salloc has them
 * already, and only gets as many tasks on each node. */
int spares_request(struct launch *launch, struct invocation *request, struct error *error);

/* Fills an empty `crew` with the job's nodes. The user's suspects are the first to stand by, and
 * then the last nodes. Unless it runs on bundles, `srun` gets the counts of the others. */
int spares_set_aside(struct launch *launch, const struct job_status *job_status, struct crew *crew,
                     struct invocation *srun, struct error *error);

/* Whether the ranks could not meet without this node. If so, it says what to write instead. */
bool spares_must_keep(const struct launch *launch, const struct crew *crew,
                      const struct member *member);

/* Says what to write instead if a script may count on this node, which now runs no rank. */
void spares_mention_absence(const struct launch *launch, const struct crew *crew,
                            const struct member *member);
