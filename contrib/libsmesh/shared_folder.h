/* SPDX-License-Identifier: MIT */
/* Collectives that give all ranks the same view of a checkpoint folder, without owning it. */
#pragma once

#include "contrib/libsmesh/folder_ownership.h"

/* Creates the folder if needed, checks that all ranks see the same one, and fills in
 * `ownership`. */
int shared_folder_open(struct folder *folder, const char *path, struct ownership *ownership,
                       struct error *error);

/* Updates the epoch and the newest boundary in `ownership`. On rank 0 it also replaces `list`. */
int shared_folder_scan(const struct folder *folder, struct ownership *ownership,
                       struct boundary_list *list, struct error *error);
