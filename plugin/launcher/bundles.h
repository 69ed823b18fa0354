/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

#include "plugin/launcher/launch.h"

/* What the launcher asks when SETTING_BUNDLES or SETTING_LEASE is set. It prints the sentence of a
 * failure, unless the user has ended the run. */

/* Before Slurm is asked for a job: edits `request` so that the job is sure to hold the bundles, and
 * has SETTING_SPARES nodes more. If the launch is `advisory` the edits are lost, so this can only
 * tell or refuse. */
int bundles_request(struct launch *launch, struct invocation *request, struct error *error);

/* Before each attempt: takes or moves the lease, so that it is on none of the nodes in the array
 * `avoid`, and adds what the ranks need to `srun`. Ranks whose node is not avoided should stay on
 * it. It may wait, until launch_interrupted. Returns a new object that gives each node its ranks,
 * {"n1": "0-3,7"}, which the launcher turns into srun's counts, node list and distribution. */
json_t *bundles_place(struct launch *launch, const json_t *avoid, struct invocation *srun,
                      struct error *error);

/* After the last attempt, and also if there was none. */
void bundles_release(struct launch *launch);
