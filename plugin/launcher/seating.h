/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

#include "plugin/launcher/launch.h"

/* Has `srun` run rank i on seat i of a lease's `placement`, for the first `ranks` seats. Returns
 * the layout, as bundles_place does. */
json_t *seating_arrange(const struct launch *launch, const json_t *placement, size_t ranks,
                        struct invocation *srun, struct error *error);
