/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

#include "plugin/launcher/launch.h"

/* What the launcher asks when SETTING_BUNDLES or SETTING_LEASE is set. */

/* Before Slurm is asked for a job: edits `request` so that the job is sure to hold the bundles, and
 * has SETTING_SPARES nodes more. If the launch is `advisory` the edits are lost, so this can only
 * tell or refuse. */
int bundles_request(struct launch *launch, struct invocation *request, struct error *error);

/* Before each attempt: takes the lease, or has it placed anew if it is on a node in the array
 * `avoid`, and adds what the ranks need to `srun`. It may wait, until launch_interrupted. Returns a
 * new layout, for layout_impose. */
json_t *bundles_place(struct launch *launch, const json_t *avoid, struct invocation *srun,
                      struct error *error);

/* After the last attempt, and also if there was none. */
void bundles_release(struct launch *launch);
