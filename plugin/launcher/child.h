/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "plugin/launcher/launch.h"

/* How to run an srun. None outlives the launcher. Start from {0}. */
struct child {
    int input;         /* its standard input; 0 is ours */
    int output;        /* its standard output, or 0 for ours */
    int errors;        /* its standard error, or 0 for ours */
    bool quiet;        /* what is not given above is /dev/null */
    int granted;       /* an eventfd for child_was_granted, or 0 */
    int passed;        /* one more descriptor that it keeps under the same number, or 0 */
    bool shares_group; /* else it has a process group of its own, and hears only from us */
    bool gentle;       /* it gets SIGTERM when the launcher dies, and not SIGKILL */
};

pid_t child_start(struct invocation *srun, const struct child *child, struct error *error);

/* Returns whether it has ended, and then gives its exit code as a shell would. */
bool child_reap(pid_t pid, int *exit_code);

/* Whether slurmctld has granted the step of the srun that was given this eventfd. Until then, no
 * node has been asked for anything. */
bool child_was_granted(int granted);

/* Waits for one that is ending, but only 5 s, as it may be stuck in a file system. */
void child_await(pid_t pid);

/* Kills it and awaits it. srun's own clean-up process then has Slurm kill the step. */
void child_kill(pid_t pid);

/* An srun that runs `command` on a node of the job, beside whatever runs there, as no mesh and
 * with none of the user's options. */
struct invocation *child_errand(const struct launch *launch, const char *name, const char *node,
                                const char *const *command);
