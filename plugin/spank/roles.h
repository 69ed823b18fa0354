/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>
#include <stdint.h>

/* In a task: turns ENV_ROLES, if it is set, into MESH_ROLE and the variables that go with it. */
void roles_apply(spank_t spank, uint32_t rank);
