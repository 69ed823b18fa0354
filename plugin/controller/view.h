/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* A mesh as JSON. docs/records.md describes the fields. */

enum view_depth {
    VIEW_ATTEMPT, /* what is kept of an attempt once another has followed it */
    VIEW_BRIEF,   /* all but what there is for each node or rank */
    VIEW_MESH,    /* all but what there is for each rank */
    VIEW_RECORD,  /* all, so that another controller can take over from it */
};

json_t *view_of_mesh(const struct mesh *mesh, enum view_depth depth);

/* {"ranks", "status"}, and "message" and "duration" if the value has them. */
json_t *view_of_value(const struct rankvalue *value, const struct rankset *ranks);
