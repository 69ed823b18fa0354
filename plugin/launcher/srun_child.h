/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "plugin/launcher/launcher.h"

/* An srun that runs as the launcher's child, and never outlives it. Start from {0}. */
struct srun_child {
    int input;          /* its standard input, or 0 for ours */
    int output;         /* its standard output, or 0 for ours */
    int errors;         /* its standard error, or 0 for ours */
    bool quiet;         /* streams that are not given above are /dev/null */
    int granted_fd;     /* an eventfd for srun_child_granted, or 0 */
    int inherited_fd;   /* one more descriptor that it inherits, or 0 */
    bool shares_group;  /* else it has its own process group, and gets signals only from us */
    bool term_on_death; /* it gets SIGTERM when the launcher dies, and not SIGKILL */
};

pid_t srun_child_start(struct cmdline *srun, const struct srun_child *child, struct error *error);

/* Does not block. Returns whether it has exited, and then sets the exit code as a shell would. */
bool srun_child_reap(pid_t pid, int *exit_code);

/* Whether slurmctld has granted the step of the srun that has this eventfd. Until then, srun has
 * contacted no node. */
bool srun_child_granted(int granted_fd);

/* Waits for an srun that is exiting, but only for 5 s, as it may be stuck in a file system. */
void srun_child_wait(pid_t pid);

/* Kills the srun and waits for it. Its clean-up process then has Slurm kill the step. */
void srun_child_kill(pid_t pid);

/* A new command line that runs `command` on one node of the job, overlapping other steps. That step
 * is not a mesh, and has none of the user's options. */
struct cmdline *srun_child_auxiliary(const struct launcher *launcher, const char *name,
                                     const char *node, const char *const *command);
