/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* Two ways to give a culprit to a verdict whose deaths name nobody. Both are at best "likely". */

/* `suspect` is {ranks, stack}: survivors whose stacks stand out. */
void blame_laggards(const struct mesh *mesh, json_t *verdict, const json_t *suspect);

/* Names the rank that exited 0, if the first victim died of libsmesh's error about that. */
void blame_deserter(const struct mesh *mesh, json_t *verdict);
