/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Joins the files in the index into records, as --join and --duplicates say. */
#pragma once

#include "contrib/reshard/index.h"
#include "contrib/reshard/job.h"

/* Files that stay together in the output. */
struct record {
    const char *name;   /* in the output, where it is unique */
    const char *prefix; /* any "./" of its first file; one sample's files must share it */
    bool is_renamed;
    bool is_sample;
    uint32_t input; /* where it starts */
    uint64_t position;
    const struct member *files; /* in the order of the input */
    size_t count;
};

typedef int record_taker(void *arg, const struct record *record, struct fault *fault);

/* Merges the indexes of all ranks in `memory` bytes, and calls `visit` for each record, in order of
 * its name in the input. A record is valid until `visit` returns. */
int records_read(struct job *job, size_t memory, record_taker *take, void *arg,
                 struct fault *fault);
