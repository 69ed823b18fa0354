/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Walks the members of an uncompressed tar file, reading little more than their headers, and
 * rewrites a member's headers for a new name. */
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <stdint.h>

#include "common/text/text.h"
#include "contrib/reshard/reshard_error.h"

#define TAR_BLOCK 512
#define TAR_END_SIZE ((uint64_t)2 * TAR_BLOCK)
#define TAR_PADDED(size) (((size) + TAR_BLOCK - 1) / TAR_BLOCK * TAR_BLOCK)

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

/* Moves to the first member, or after tar_span to the next. Returns 1, -1, or 0 at the end: an end
 * mark that only zeros follow, or the end of the file after a whole member. */
int tar_next(struct tar *tar, struct archive_entry **entry, struct fault *fault);

/* After tar_next has returned 0: whether the file ended in an end mark. */
bool tar_has_end_mark(const struct tar *tar);

/* Reads the member's data. Returns the count, which is short only at the member's end, or -1. */
ssize_t tar_read(struct tar *tar, void *bytes, size_t count, struct fault *fault);

/* Skips the rest of the member, and sets `span` to where the member is. */
int tar_span(struct tar *tar, struct span *span, struct fault *fault);

/* The most that a member grows by when it gets a name of this length. */
uint64_t tar_rename_growth(size_t length);

/* Reads the headers of the member at `span` in `fd`, appends headers for `name` to `headers`, and
 * shortens `span` to the bytes that follow. Returns 0, or -1 with errno set. libarchive is not
 * used: it would rewrite the whole member, to a size that the plan cannot know beforehand. */
int tar_rename_member(int fd, struct span *span, const char *name, struct text *headers);
