/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* Takes the ranks' stacks: for `smesh stacks`, and to find a culprit among the living ranks when
 * only victims have failed or deadlines were missed. */

/* Stores a set of samples in the record, as the attempt's stacks. */
void stacks_store(struct mesh *mesh, const json_t *samples);
