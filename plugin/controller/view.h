/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* A mesh as JSON. docs/json.md describes the fields. */

enum view_depth {
    VIEW_ATTEMPT, /* what is kept of an attempt once another has followed it */
    VIEW_BRIEF,   /* all but what there is for each node or rank */
    VIEW_MESH,    /* all but what there is for each rank */
    VIEW_LONG,    /* all */
};

json_t *view_of_mesh(const struct mesh *mesh, enum view_depth depth);

/* The text of the mesh's document in the record, or NULL if memory ran out. From a `live` one
 * another controller can take over. */
char *view_encode(const struct mesh *mesh, bool live);

/* The mesh in such a text. Without `columns` it is quick, however many ranks there are. */
json_t *view_decode(const char *text, bool columns);

/* {"ranks", "status"}, and "message" and "duration" if the value has them. */
json_t *view_of_value(const struct rankvalue *value, const struct rankset *ranks);
