/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What a job's script has told its ranks about the job, and a spare would make untrue. `text` is
 * the command and the environment, in which "--NAME VALUE" and "NAME=VALUE" are looked for. The
 * names are those of the usual launchers and scripts, in any case and with any dashes and
 * underscores. */
struct assumption {
    char name[64];   /* as it was written: "--nnodes", "MASTER_ADDR" */
    char value[256]; /* the count, or the host without scheme and port */
    bool of_tasks;   /* the count is that of tasks, and not of nodes */
};

/* Finds a demand for all the job's `nodes` or all its `tasks`. */
bool assumption_of_count(struct assumption *found, const char *text, int64_t nodes, int64_t tasks);

/* Finds a host at which the ranks are to meet, unless they work it out themselves. */
bool assumption_of_master(struct assumption *found, const char *text);
