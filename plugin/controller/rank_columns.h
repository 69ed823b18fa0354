/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* What is known of each rank, as a JSON object with an array for each field. It is written by hand
 * because it is large: a tree of JSON values would block the event loop, at ten times the memory.
 */
void rank_columns_format(const struct mesh *mesh, struct text *out);

/* The reverse, into a mesh that is laid out. It leaves out the progress, which agents repeat. */
void rank_columns_load(struct mesh *mesh, const json_t *columns);
