/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "contrib/reshard/index.h"
#include "contrib/reshard/job.h"

/* Files that stay together in the output. */
struct record {
    const char *name;   /* in the output, where no other record has it */
    const char *prefix; /* the "./" of its first file, which all must have to be one sample */
    bool is_renamed;
    bool is_sample;
    uint32_t input; /* where it starts */
    uint64_t position;
    const struct member *files; /* in the order of the input */
    size_t count;
};

typedef int record_taker(void *arg, const struct record *record, struct fault *fault);

/* Reads the indexes of all ranks, in `memory` bytes, and gives each record to `take`, in order of
 * its name in the input. A record lasts until `take` returns. */
int records_read(struct job *job, size_t memory, record_taker *take, void *arg,
                 struct fault *fault);
