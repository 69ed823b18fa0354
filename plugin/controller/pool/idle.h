/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/pool/pool.h"

/* --mesh-idle: gives back to Slurm the nodes that have had no step and no unexpired lease for that
 * long, and ends the job once that is true of all nodes. A node of unknown state counts as busy. */
struct idle;

struct idle *idle_create(struct pool *pool);

/* A step runs on this node, or has just ended there. */
void idle_mark_busy(struct idle *idle, uint32_t step, const char *node);
