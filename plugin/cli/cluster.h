/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/record/state.h"

/* Reads slurm.conf, before anything else needs it. libslurm ends a process that has none, so this
 * does not return if it fails: it prints one line, and smesh exits with 1. */
void cluster_load(void);

/* conf_state, after cluster_load. */
int cluster_state(struct path *state, struct error *error);
