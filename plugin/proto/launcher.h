/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "paths.h"

#define LAUNCHER (MESH_LIBEXECDIR "/smesh-launcher")

/* What the plugin and the launcher tell each other, beside the variables in ticket.h.
 *
 *     smesh-launcher srun|sbatch|salloc|advise PROGRAM COMMAND-INDEX SETTINGS ARGV...
 *
 * `advise` is for an sbatch that cannot be run again, and which goes on if the launcher exits 0. */
