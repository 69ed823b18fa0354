/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* Has `ranks`, or all if it is NULL, signalled and after the grace killed. They end as Stopped. */
void stop_ranks(struct mesh *mesh, const struct rankset *ranks, const char *reason);

/* Stops all ranks and makes srun return `exit_code`. Only the first abort of an attempt counts.
 * `by` is "verdict" for a policy, the one case that `restart` follows with a new attempt; or
 * "user", "rank" or "pool". */
void stop_abort(struct mesh *mesh, const char *by, const char *reason, int exit_code);
