/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>

/* How `smesh doctor` learns which plugin Slurm has really loaded. It asks by setting this variable
 * to "?". The answer is SIGNATURE_START, the version, and the plugin's words in plugstack.conf. */
#define ENV_SIGNATURE "SLURM_MESH_SIGNATURE"
#define SIGNATURE_START "spank_mesh "

/* If asked, srun prints the answer as a line, and slurmstepd puts it in the tasks' variable. */
void signature_give(spank_t spank, int argc, char **argv);
