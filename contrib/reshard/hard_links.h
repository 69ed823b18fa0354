/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The hard links of one input shard. A link and its target may go to different output shards, so
 * each link becomes a regular file, in the work file PLACE_LINKS. */
#pragma once

#include "contrib/reshard/context.h"
#include "contrib/reshard/index.h"

struct hard_links;

/* Reads the headers of the whole tar file `fd` once more. Borrows `fd`, `label` and `fault`, which
 * each call that fails fills in. */
struct hard_links *hard_links_open(struct context *ctx, uint32_t input, int fd, const char *label,
                                   struct fault *fault);

/* Opens the target of `link`, which is the member at `position`, and leaves the reader at the start
 * of its data. The caller closes it. */
struct tar *hard_links_follow(struct hard_links *links, struct archive_entry *link,
                              uint64_t position, struct archive_entry **target);

/* Writes a copy of the target under the link's name, and sets `span` to where the copy is. */
int hard_links_copy(struct hard_links *links, struct archive_entry *link, uint64_t position,
                    struct span *span);

/* Frees `links`, which may be NULL. Returns `result`, or -1 if the last write fails. */
int hard_links_finish(struct hard_links *links, int result);
