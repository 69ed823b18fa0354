/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/srun_child.h"
#include "plugin/launcher/view.h"

/* One attempt: a real srun, which runs the mesh as a step. Start from {0}. */
struct attempt {
    int exit_code;
    int64_t ran;
    bool granted;     /* else slurmctld refused the step, and no node was involved */
    struct view view; /* at its end; the caller clears the last one */
};

/* Runs `srun` to its end, or kills it if it only waits for a lost node. */
int attempt_run(struct attempt *attempt, struct launcher *launcher, struct cmdline *srun,
                struct srun_child *child, struct error *error);

/* Whether the user cancelled the step of a failed attempt while it was being stopped. Slurm does
 * not say who killed a step, so this rules out the other causes: an MPI library, the -K and --wait
 * of `srun`, and a lost node. In doubt it is false. */
bool attempt_was_cancelled(const struct attempt *attempt, const struct cmdline *srun);
