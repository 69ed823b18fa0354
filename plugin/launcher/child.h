/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "plugin/launcher/launch.h"

/* How to run an srun. None outlives the launcher. Start from {0}. */
struct child {
    int input;         /* its standard input; 0 is ours */
    int output;        /* its standard output, or 0 for ours */
    bool quiet;        /* what is not given above is /dev/null, as is its standard error */
    int passed;        /* one more descriptor that it keeps under the same number, or 0 */
    bool shares_group; /* else it has a process group of its own, and hears only from us */
    bool gentle;       /* it gets SIGTERM when the launcher dies, and not SIGKILL */
};

pid_t child_start(const struct invocation *srun, const struct child *child, struct error *error);

/* Returns whether it has ended, and then gives its exit code as a shell would. */
bool child_reap(pid_t pid, int *exit_code);

/* Kills it and waits. srun's own clean-up process then has Slurm kill the step. */
void child_kill(pid_t pid);

/* An srun that runs `command` on a node of the job, beside whatever runs there, as no mesh. */
struct invocation *child_errand(const struct launch *launch, const char *name, const char *node,
                                const char *const *command);
