/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "contrib/reshard/checksum.h"
#include "contrib/reshard/index.h"
#include "contrib/reshard/job.h"

/* The plan is two work files, each an array: the pieces of all records in their final order, and
 * the shards that they are cut into. */
#define PLAN_PIECES "pieces"
#define PLAN_SHARDS "shards"

/* One or more files of a record that lie next to each other. */
struct piece {
    struct extent extent;
    uint64_t record_size; /* of all the record's pieces if this is the first, and else 0 */
    uint64_t group;       /* in the key map */
};

/* A stretch of whole records. */
struct slice {
    uint64_t first; /* piece */
    uint64_t pieces;
    uint64_t records;
    uint64_t size; /* as plain tar, without the end mark */
};

struct shard {
    char name[NAME_MAX + 1];
    struct slice slice;
    uint64_t estimate; /* of its size on disk */
};

/* Cuts the pieces, which add up to `size` bytes, into shards, and checks that these can be
 * written without harm. */
int plan_cut(struct job *job, uint64_t size, struct fault *fault);

/* Refuses early what plan_cut would find out about names, as far as can be known before. */
int plan_foresee(const struct job *job, struct fault *fault);

/* Where a shard goes. */
struct path plan_path(const struct spec *spec, const char *name);

/* What the create phase made of a shard. Each rank leaves an array of them, for its share. */
#define PLAN_RESULTS "results.%d"

struct result {
    uint64_t size;
    struct checksum checksum;
};
