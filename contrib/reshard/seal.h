/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "contrib/reshard/checksum.h"
#include "contrib/reshard/spec.h"

/* An extended attribute on each shard. It shows that reshard wrote these bytes for this output,
 * when the run has ended too early to leave a manifest. It also tells what a compressed shard holds
 * without compressing that again. Not all file systems can keep one. */
struct seal {
    struct checksum plain; /* of the shard as plain tar */
    struct checksum packed;
    uint64_t owner;
};

void seal_write(int fd, const struct spec *spec, const char *name, struct checksum plain,
                struct checksum packed);

/* Whether the file has a seal for this name, this output and this key map. */
bool seal_read(int fd, const struct spec *spec, const char *name, struct seal *seal);
