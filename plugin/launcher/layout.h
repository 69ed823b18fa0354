/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

#include "plugin/launcher/launch.h"

/* A layout is an object that gives each node its ranks: {"n1": "0-3,7"}. */

/* Has `srun` put each rank on its node, in place of the counts and nodes that it had. Returns a
 * descriptor that srun must inherit, and the caller close; or -1. */
int layout_impose(const json_t *layout, struct invocation *srun, struct error *error);

/* Names those of the user's options that layout_impose overrules and nobody else looks at. */
void layout_mention_overruled(const struct launch *launch);

/* Gives the ranks of one node to another. */
void layout_move(json_t *layout, const char *from, const char *to);
