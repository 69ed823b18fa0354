/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* The end of an attempt: its agents acknowledge, by a deadline, and then its record is closed. */

/* Its srun has gone, so the agents are given only a moment more. */
void finish_begin(struct mesh *mesh);

/* Ends it at once. With a `reason` its remaining ranks are Stopped, and without one Unknown. */
void finish_now(struct mesh *mesh, const char *reason);

/* Begins the end if the attempt is aborted, and stops waiting for nodes that cannot answer. */
void finish_review(struct mesh *mesh);

/* Tells the launcher, if there is one, that the attempt is aborted, if it is. */
void finish_tell_launcher(struct mesh *mesh);
