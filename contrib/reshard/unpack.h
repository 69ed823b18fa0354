/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Unpacks a compressed input shard. */
#pragma once

#include "contrib/reshard/context.h"

/* Writes a compressed tar or a zip, open as `fd`, to `path` as plain tar. Verifies whatever
 * checksums the format has, and reports the input's size as progress. */
int unpack(struct context *ctx, const struct input *input, int fd, enum format format,
           const char *path, struct fault *fault);
