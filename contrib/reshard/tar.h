/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <stdint.h>

#include "contrib/reshard/fault.h"

#define TAR_BLOCK 512
#define TAR_END_SIZE ((uint64_t)2 * TAR_BLOCK)

/* Walks the members of an uncompressed tar file, reading little more than their headers. */
struct tar;

/* A member with all of its headers and padding: these bytes are valid in any other tar file. */
struct span {
    uint64_t offset;
    uint64_t length;
};

/* Starts at the member at `offset`. It borrows `fd`, and `label`, which names the file in errors.
 */
struct tar *tar_open(int fd, uint64_t offset, const char *label, struct fault *fault);
void tar_close(struct tar *tar);

/* Moves to the first member, or after tar_span to the next. Returns 1, -1, or 0 at an end mark that
 * only zeros follow. */
int tar_next(struct tar *tar, struct archive_entry **entry, struct fault *fault);

/* Reads on in the member's data. Returns how many bytes, fewer only at its end, or -1. */
ssize_t tar_read(struct tar *tar, void *bytes, size_t count, struct fault *fault);

/* Passes the rest of the member, and says where it lies. */
int tar_span(struct tar *tar, struct span *span, struct fault *fault);
