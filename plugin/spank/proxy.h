/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The agent learns of a cancel by getting the step's signals. Where it cannot be in the group that
 * Slurm signals, this child of slurmstepd is there for it, and does nothing but report them. */
struct proxy {
    pid_t pid; /* 0 if there is none */
    int fd;    /* readable when there is something to pass on; or -1 */
};

#define PROXY_NONE ((struct proxy){0, -1})

/* Returns once it holds none of slurmstepd's descriptors, or false. */
bool proxy_start(struct proxy *proxy);

/* Sends `agent`, unless that is 0, what the proxy has got: SIGKILL if it is gone. */
void proxy_pass_on(struct proxy *proxy, pid_t agent);

/* Leaves no zombie, which would keep Slurm waiting for the step's process group to empty. */
void proxy_stop(struct proxy *proxy);
