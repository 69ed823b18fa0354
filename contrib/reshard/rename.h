/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/text/text.h"
#include "contrib/reshard/tar.h"

/* Gives a member of a tar file another name by writing only its headers anew. libarchive would
 * rewrite all of the member, to a size that the plan cannot know beforehand. */

/* The most that a member grows by when it gets a name of this length. */
uint64_t rename_growth(size_t length);

/* Reads the headers of the member at `span` in `fd`, appends those for `name` to `headers`, and
 * shortens `span` to what must follow them. Returns 0, or -1 with errno set. */
int rename_member(int fd, struct span *span, const char *name, struct text *headers);
