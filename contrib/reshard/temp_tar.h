/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A temporary tar file that an input shard is unpacked into, limited by --max-expansion. */
#pragma once

#include <archive_entry.h>

#include "contrib/reshard/context.h"

struct temp_tar {
    struct context *ctx;
    const struct input *input;
    struct fault *fault; /* filled in by each call that fails */
    struct work_file *file;
    struct archive *writer; /* made for the first member */
    bool failed;            /* whether a write has failed */
    uint64_t size;
};

/* Fails if `size` unpacked bytes are more than --max-expansion allows for `input`. */
int temp_tar_check_size(const struct context *ctx, const struct input *input, uint64_t size,
                        struct fault *fault);

int temp_tar_open(struct temp_tar *tar, struct context *ctx, const struct input *input,
                  const char *path, struct fault *fault);

/* Appends one member at a time: its header, its data and its end. */
int temp_tar_begin_member(struct temp_tar *tar, struct archive_entry *entry);
int temp_tar_write_member(struct temp_tar *tar, const void *bytes, size_t count);
int temp_tar_end_member(struct temp_tar *tar);

/* Closes the file, if it was opened. Returns `result`, or -1 if closing fails. */
int temp_tar_finish(struct temp_tar *tar, int result);

/* Writes a compressed tar or a zip, open as `fd`, to `path` as plain tar. Verifies whatever
 * checksums the format has, and reports the input's size as progress. */
int temp_tar_unpack(struct context *ctx, const struct input *input, int fd, enum format format,
                    const char *path, struct fault *fault);
