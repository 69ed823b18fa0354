/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/launch.h"

/* Whether the user cancelled the step of a failed attempt while it was being stopped. Slurm does
 * not say who had a step killed, so this rules out the others: an MPI library, srun's -K and
 * --wait, and a lost node. In doubt it is false. `view` is the attempt's, and `srun` its command
 * line. */
bool cancel_detect(const json_t *view, const struct invocation *srun);
