/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>

/* If asked, srun prints the answer as a line, and slurmstepd puts it in the tasks' variable. */
void signature_give(spank_t spank, int argc, char **argv);
