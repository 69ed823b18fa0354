/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The files already in the output directory that matter to a run: those named like a planned shard,
 * those that the old manifest lists, and those that a reader would take for one of the shards. */
#pragma once

#include "contrib/reshard/shard_plan.h"

/* A work file with an array of struct existing_file. */
#define EXISTING_LIST "existing"
#define EXISTING_UNPLANNED UINT64_MAX

struct existing_file {
    char name[NAME_MAX + 1];
    uint64_t shard;         /* its number in the plan, or EXISTING_UNPLANNED */
    struct checksum listed; /* in the old manifest, or empty */
    uint64_t size;
    struct timespec changed;
};

/* Rank 0 makes the list once the plan is complete. Fails if two shards have the same name. */
int existing_files_find(struct context *ctx, struct fault *fault);

/* Calls `visit` for each file in the list, until a call fails. */
int existing_files_visit(const struct context *ctx,
                         int (*visit)(void *arg, const struct existing_file *file,
                                      struct fault *fault),
                         void *arg, struct fault *fault);

/* Any rank may note that the run changes an existing set of shards, and all can query that after
 * the next barrier (1, 0 or -1). Such a run renames no shard before it has written all of them. */
int existing_files_note_change(const struct context *ctx, struct fault *fault);
int existing_files_will_change(const struct context *ctx, struct fault *fault);
