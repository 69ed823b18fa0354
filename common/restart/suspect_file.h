/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/restart/suspect_list.h"

/* The file `suspects` in the state `directory`, where a user's jobs collect evidence against nodes.
 * It needs only libc. Times are on the wall clock. */

/* Fills in an empty list. A missing file reads as empty. */
int suspect_file_load(struct suspect_list *suspects, const char *directory, struct error *error);

/* Adds an entry to the file, and drops those that have faded. Concurrent jobs may call it. */
int suspect_file_add(const char *directory, const struct suspect_entry *evidence,
                     struct error *error);

int suspect_file_forget(const char *directory, struct error *error);

/* Adds the nodes that are suspects at `now` to `out`, as "n2,n7", as far as they fit in `size`
 * bytes with the final NUL. On an error it adds none. */
void suspect_file_hosts(const char *directory, int64_t now, size_t size, struct text *out);
