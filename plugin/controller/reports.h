/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/mesh.h"

/* Admits agents, and turns what they report of their ranks into statuses and evidence. */

/* The attempt is ending: takes in the ends that were waiting for more evidence. */
void reports_conclude(struct mesh *mesh);
