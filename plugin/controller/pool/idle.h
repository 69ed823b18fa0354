/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/pool/leasing.h"

/* --mesh-idle: gives Slurm back the nodes that no step and no unexpired lease has had for that
 * long, and ends the job when that is true of all. In doubt, a node is busy. */
struct idle;

struct idle *idle_create(struct leasing *leasing);

/* A step is on this node, or has just been. */
void idle_touch(struct idle *idle, uint32_t step, const char *node);
