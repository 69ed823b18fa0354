/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/child.h"

/* One attempt: a real srun, which runs the mesh as a step. */
struct attempt {
    int exit_code;
    int64_t ran;
    bool granted; /* else slurmctld refused the step, and no node had a part in it */
    json_t *view; /* the mesh at its end, for the caller to drop; NULL if it was never tracked */
};

/* Runs `srun` to its end, or ends it when all that it waits for is a lost node. */
int attempt_run(struct attempt *attempt, struct launch *launch, struct invocation *srun,
                struct child *child, struct error *error);

/* A new layout of the nodes in a view that have ranks which are not known to have ended. */
json_t *attempt_unfinished(const json_t *view);

/* Whether the user, a rank, the pool or Slurm ended it, and not a verdict. */
bool attempt_was_ended(const struct attempt *attempt);

/* The node that held every culprit; NULL if there is no such node, or the verdict is unsure. */
const char *attempt_culprit_node(const struct attempt *attempt);
