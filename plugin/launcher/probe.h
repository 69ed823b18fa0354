/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/launch.h"

#define PROBES_MAX 16

/* Finds out, for up to PROBES_MAX of the job's nodes at once, whether each can start a task. Only a
 * real step tells: Slurm takes minutes to notice a dead node. It waits for --mesh-lost, but no less
 * than 3s, and again after a suspension. Returns false if the user ended the run meanwhile. */
bool probe_nodes(struct launch *launch, const char *const *nodes, size_t count, bool *alive);
