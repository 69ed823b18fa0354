/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* Stops all ranks and makes srun return `exit_code`. Only the first abort of an attempt counts.
 * `by` is "verdict" for a policy, the one case that `restart` follows with a new attempt; "user",
 * "rank" or "pool"; or "slurm", which has signalled the ranks itself. */
void stop_abort(struct mesh *mesh, const char *by, const char *reason, int exit_code);
