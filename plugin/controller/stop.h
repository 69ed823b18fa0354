/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* Orders agents to stop ranks: all of them after an abort, and those that `smesh stop` names. */

/* These ranks get SIGTERM, and SIGKILL after the grace period, and end as Stopped. The others run
 * on. */
void stop_ranks(struct mesh *mesh, const struct rankset *ranks, const char *reason);
