/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/verdict/verdict.h"
#include "plugin/proto/messages.h"

/* The controller's view of an attempt, decoded. {0} is the view of an attempt that it never saw. */
struct view {
    json_t *json; /* `mesh` borrows from it */
    struct msg_view mesh;
    struct verdict *verdict; /* or NULL */
    struct abort abort;
};

/* Fills in an empty view, which keeps its own reference to `json`. */
int view_decode(struct view *view, json_t *json, struct error *error);
void view_clear(struct view *view);

/* Whether the user, a rank or the pool aborted the attempt. No restart may follow that. */
bool view_was_stopped(const struct view *view);

/* Whether the attempt is over, but its srun would wait minutes for a node that does not answer. */
bool view_is_stuck(const struct view *view);

/* A new {NODE: RANKS} of the nodes with ranks that are not known to have ended. */
json_t *view_unfinished_nodes(const struct view *view);

/* The node that ran every culprit; NULL if there is no such node, or the verdict is unsure. */
const char *view_culprit_node(const struct view *view);
