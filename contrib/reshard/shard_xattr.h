/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The extended attribute on each output shard. It proves that reshard wrote these bytes for this
 * output, even if the run ended before it wrote a manifest. It also tells what a compressed shard
 * holds without compressing it again. Not all file systems support it. */
#pragma once

#include "contrib/reshard/checksum.h"
#include "contrib/reshard/spec.h"

struct shard_xattr {
    struct checksum plain; /* of the shard as plain tar */
    struct checksum packed;
    uint64_t owner;
};

void shard_xattr_write(int fd, const struct spec *spec, const char *name, struct checksum plain,
                       struct checksum packed);

/* Whether the file has the attribute, for this name, this output and this key map. */
bool shard_xattr_read(int fd, const struct spec *spec, const char *name, struct shard_xattr *xattr);
