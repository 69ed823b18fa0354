/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* The end of an attempt: its agents acknowledge, by a deadline, and then its record is closed. */

/* Its srun has gone, so the agents are given only a moment more. */
void finish_begin(struct mesh *mesh);

/* Ends it at once. With a `reason` its remaining ranks are Stopped, and without one Unknown. */
void finish_now(struct mesh *mesh, const char *reason);

/* Notes the attempt's abort. Returns false if there was one before. */
bool finish_abort(struct mesh *mesh, const char *reason);

/* Stops waiting for the nodes that cannot answer, if the attempt is ending. */
void finish_review(struct mesh *mesh);

/* Tells the launcher, if there is one, that the attempt is aborted, if it is. */
void finish_tell_launcher(struct mesh *mesh);
