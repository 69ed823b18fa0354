/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/record/state.h"

/* Loads slurm.conf for smesh. libslurm exits if there is none, with many lines on stderr. This
 * function prints one line in their place, and smesh exits with 1. */
void cluster_conf_load(void);

/* conf_state, after cluster_conf_load. */
int cluster_conf_state(struct path *state, struct error *error);
