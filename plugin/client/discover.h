/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/wire/identity.h"
#include "plugin/slurm/job.h"

/* Finds or starts a job's controller on this host. */

/* Where a controller listens. */
struct endpoint {
    struct identity identity;
    char host[HOST_MAX]; /* "" for this host */
    unsigned address;    /* an index into the host's addresses */
    uint16_t port;
    pid_t pid; /* 0 on another host */
};

/* Asks the controller's local socket, and needs no Slurm daemon. Returns -1 with errno ESRCH if
 * there is no controller, or with ETIMEDOUT and `pid` filled in if it does not answer. */
int discover_local(struct endpoint *endpoint, uint32_t job);

/* The pid of the job's salloc or batch slurmstepd, if that is an ancestor of the caller; else 0. */
pid_t discover_owner(const struct job *job);

/* Starts a controller, and waits until it or the winner of the host's election is ready. See
 * plugin/proto/controller.h for `owner_pid`. */
int discover_start(struct endpoint *endpoint, const struct job *job, pid_t owner_pid,
                   struct error *error);
