/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/restart/suspect_list.h"

/* The evidence against nodes that a user's jobs have gathered, as one file in the state `folder`.
 * Nothing here needs more than libc. Times are on the wall clock. */

/* Fills in an empty `suspicion`. A file that does not exist holds nothing. */
int suspects_load(struct suspect_list *suspects, const char *folder, struct error *error);

/* Adds to the file, and drops from it what has faded. Jobs may do so at the same time. */
int suspects_add(const char *folder, const struct suspect_entry *evidence, struct error *error);

int suspects_forget(const char *folder, struct error *error);

/* Adds the nodes that are suspects at `now` to `out`, as "n2,n7". A fault reads as no suspects. */
void suspects_hosts(const char *folder, int64_t now, struct text *out);
