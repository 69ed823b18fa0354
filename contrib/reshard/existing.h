/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "contrib/reshard/plan.h"

/* The files in the output's folder that concern a run: those with the name of a planned shard,
 * those that a former manifest lists, and those that a reader would take for part of the set. */

/* A work file with an array of them. */
#define EXISTING_LIST "existing"
#define EXISTING_UNPLANNED UINT64_MAX

struct existing {
    char name[NAME_MAX + 1];
    uint64_t shard;         /* its number in the plan, or EXISTING_UNPLANNED */
    struct checksum listed; /* in the former manifest, or empty */
    uint64_t size;
    struct timespec changed;
};

/* Rank 0 makes the list, once the plan is cut. It also refuses a name that is planned twice. */
int existing_find(struct job *job, struct fault *fault);

/* Calls `visit` for each one in the list, until it fails. */
int existing_visit(const struct job *job,
                   int (*visit)(void *arg, const struct existing *file, struct fault *fault),
                   void *arg, struct fault *fault);

/* Any rank may note that the run changes a set that is there, and all can ask after the next
 * barrier. Such a run names no shard before it has written all. The second returns 1, 0 or -1. */
int existing_note_change(const struct job *job, struct fault *fault);
int existing_will_change(const struct job *job, struct fault *fault);
