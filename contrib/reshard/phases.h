/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The phases of a reshard, in order. A barrier must separate each from the next. */
#pragma once

#include "contrib/reshard/context.h"

/* Each rank reads its share of the input shards, and writes a sorted index of their files. */
int phase_extract(struct context *ctx, struct fault *fault);

/* Rank 0 merges the indexes, and writes the plan and the list of existing files. */
int phase_sort(struct context *ctx, struct fault *fault);

/* Each rank checks its share of the existing files. */
int phase_check(struct context *ctx, struct fault *fault);

/* Each rank writes its share of the plan's shards. */
int phase_create(struct context *ctx, struct fault *fault);

/* Rank 0 publishes the shards and the manifest, syncs them, and removes the rest of the old set. */
int phase_commit(struct context *ctx, struct fault *fault);
