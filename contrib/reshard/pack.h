/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Writes an output shard, compressing it as its format requires. */
#pragma once

#include "contrib/reshard/slice_reader.h"

struct sink {
    int fd;
    const char *path; /* for errors */
};

/* Writes a slice as a shard of this format, or with a NULL `sink` only measures it. The same slice
 * always gives the same bytes. Afterwards `reader` has the checksum of the plain tar. */
int pack(struct slice_reader *reader, const struct slice *slice, enum format format,
         const struct sink *sink, struct shard_result *result, struct fault *fault);
