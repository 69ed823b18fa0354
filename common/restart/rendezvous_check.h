/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Finds the rendezvous arguments in a command that a spare would make wrong: a size that counts all
 * the job's nodes, or a fixed master host. `text` is the command and its environment, which is
 * searched for "--NAME VALUE" and "NAME=VALUE". The names are those of the usual launchers and
 * scripts, in any case and with any dashes and underscores. */
struct rendezvous_arg {
    char name[64];   /* as it was written: "--nnodes", "MASTER_ADDR" */
    char value[256]; /* the count, or the host without scheme and port */
    bool of_tasks;   /* it counts tasks, and not nodes */
};

/* Finds a count that equals the job's `nodes` or `tasks`. */
bool rendezvous_find_count(struct rendezvous_arg *found, const char *text, int64_t nodes,
                           int64_t tasks);

/* Finds a master host, unless it is local or left for the ranks to work out. */
bool rendezvous_find_master(struct rendezvous_arg *found, const char *text);
