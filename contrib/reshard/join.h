/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Joins the files in the index into records, as --join and --duplicates say. */
#pragma once

#include "contrib/reshard/context.h"
#include "contrib/reshard/index.h"

/* Files that stay together in the output. */
struct shard_record {
    const char *name;   /* in the output, where it is unique */
    const char *prefix; /* any "./" of its first file; one sample's files must share it */
    bool is_renamed;
    bool is_sample;
    uint32_t input; /* where it starts */
    uint64_t position;
    const struct index_entry *files; /* in the order of the input */
    size_t count;
};

typedef int join_visitor(void *arg, const struct shard_record *record, struct fault *fault);

/* Merges the indexes of all ranks in `memory` bytes, and calls `visit` for each record, in order of
 * its name in the input. A record is valid until `visit` returns. */
int join_records(struct context *ctx, size_t memory, join_visitor *visit, void *arg,
                 struct fault *fault);
