/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/child.h"

/* One attempt: a real srun, which runs the mesh as a step. */
struct attempt {
    int exit_code;
    int64_t ran;
    json_t *view; /* the mesh at its end, for the caller to drop; NULL if it was never tracked */
};

/* Runs `srun` to its end, or ends it when all that it waits for is a lost node. */
int attempt_run(struct attempt *attempt, struct launch *launch, struct invocation *srun,
                struct child *child, struct error *error);

/* A new layout of the nodes in a view that have ranks which are not known to have ended. */
json_t *attempt_unfinished(const json_t *view);
