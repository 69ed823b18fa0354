/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/launcher/launch.h"

/* For an srun with no job: a first srun asks for one, as only srun can with srun's options, and
 * parks before it would start its tasks. Attempts are then steps of that job. */
struct holder {
    pid_t pid; /* 0 if there is none */
    int socket;
};

/* Waits for the job, and gives the launcher its id and its variables. Returns false if there will
 * be none, with the exit code of the srun, which has said why. */
bool holder_start(struct holder *holder, struct launch *launch, struct invocation *request,
                  int *exit_code);

/* Takes the options that were for the job off an srun that is to be a step of it. */
void holder_strip(struct invocation *srun);

/* Ends the job, if there is one, with `exit_code` or as cancelled. */
void holder_end(struct holder *holder, const struct launch *launch, int exit_code, bool cancelled);
