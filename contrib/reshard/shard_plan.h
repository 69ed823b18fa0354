/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The plan: which records go into which output shard, and what each shard is named. */
#pragma once

#include "contrib/reshard/checksum.h"
#include "contrib/reshard/context.h"
#include "contrib/reshard/index.h"

/* The plan is three work files, each an array: the pieces of all records in their final order, the
 * new names of renamed files, and the shards. */
#define PLAN_PIECES "pieces"
#define PLAN_NAMES "new-names"
#define PLAN_SHARDS "shards"

/* One or more files of a record that lie next to each other, or one file that gets a new name. */
struct piece {
    struct extent extent;
    uint64_t record_size; /* of all the record's pieces if this is the first, and else 0 */
    uint64_t name_offset; /* in PLAN_NAMES */
    uint32_t group;       /* in the key map */
    uint16_t name_size;   /* with its NUL, or 0 if there is no new name */
    uint16_t is_sample;
};

/* A range of whole records. */
struct slice {
    uint64_t first; /* piece */
    uint64_t pieces;
    uint64_t records;
    uint64_t samples;
    uint64_t size; /* as plain tar without the end mark; new names may need less than this */
};

struct shard {
    char name[NAME_MAX + 1];
    struct slice slice;
    uint64_t estimate; /* of its size on disk */
};

/* Cuts the pieces, which add up to `size` bytes, into shards. */
int shard_plan_cut(struct context *ctx, uint64_t size, struct fault *fault);

/* Checks the output's names before any input is read, as far as that is possible. */
int shard_plan_check_names(const struct context *ctx, struct fault *fault);

/* Fails if an output path is an input, or exists and is not a regular file. */
int shard_plan_check_target(const struct context *ctx, const char *path, struct fault *fault);

/* Whether a name resembles those of --output, or of a template in the key map. */
bool shard_plan_resembles(const struct context *ctx, const char *name);

/* The path of an output shard. */
struct path shard_plan_path(const struct spec *spec, const char *name);

/* Two work files for a shard: its draft, or its result if an existing file is kept. */
struct path shard_plan_draft(const struct context *ctx, uint64_t number);
struct path shard_plan_kept(const struct context *ctx, uint64_t number);

/* The size and checksum of a written shard. Each rank writes an array of them for its share. */
#define PLAN_RESULTS "results.%d"

struct shard_result {
    uint64_t size;
    struct checksum checksum;
};
