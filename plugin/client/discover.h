/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/wire/channel.h"
#include "plugin/slurm/job.h"

/* Finding a job's controller on this host, and starting one here. */

/* A controller that has been found. */
struct endpoint {
    struct identity identity;
    char host[HOST_MAX]; /* "" for this one */
    unsigned address;    /* which of the host's */
    uint16_t port;
    pid_t pid; /* 0 on another host */
};

/* Asks the job's beacon. Returns -1 with errno ESRCH if there is none, and with ETIMEDOUT and the
 * pid filled in if its controller does not answer. It needs no daemon of Slurm's. */
int discover_local(struct endpoint *home, uint32_t job);

/* The job's salloc, or the slurmstepd of its script, if the caller descends from it; else 0. */
pid_t discover_owner(const struct job *job);

/* Starts a controller, which steps down if another wins the host's election, and waits until either
 * is ready. The controller ends when `anchor` does; with 0 it has to ask Slurm. */
int discover_start(struct endpoint *home, const struct job *job, pid_t owner_pid,
                   struct error *error);
