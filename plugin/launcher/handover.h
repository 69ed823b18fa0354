/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "paths.h"

#define LAUNCHER (MESH_LIBEXECDIR "/smesh-launcher")

/* What the plugin and the launcher tell each other, beside the variables in ticket.h.
 *
 *     smesh-launcher srun|sbatch|salloc|advise PROGRAM COMMAND-INDEX SETTINGS ARGV...
 *
 * `advise` is for an sbatch that cannot be run again, and which goes on if the launcher exits 0. */

/* The launcher has seen this command line: do not hand it over again. */
#define ENV_HANDED_BACK "SLURM_MESH_HANDED_BACK"

/* A socket. This srun only holds a job: it sends its environment, as strings that end in NUL and
 * then an empty one, and exits when the socket closes. */
#define ENV_HOLDER "SLURM_MESH_HOLDER"

/* The job was submitted with --no-kill, which Slurm does not tell. */
#define ENV_NO_KILL "SLURM_MESH_NO_KILL"

/* An eventfd, to which srun adds once slurmctld has granted its step. */
#define ENV_GRANTED "SLURM_MESH_GRANTED"

/* What the ranks are to see in place of what srun gives them: "NAME=VALUE NAME...". A name alone is
 * unset. */
#define ENV_RANK_VARIABLES "SLURM_MESH_RANK_VARIABLES"
