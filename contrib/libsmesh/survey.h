/* SPDX-License-Identifier: MIT */
/* Collectives that give all ranks the same view of a checkpoint folder, without owning it. */
#pragma once

#include "contrib/libsmesh/claim.h"

/* Creates the folder if needed, checks that all ranks see the same one, and fills in
 * `ownership`. */
int survey_open(struct folder *folder, const char *path, struct claim *claim, struct error *error);

/* Updates the epoch and the newest boundary in `ownership`. On rank 0 it also replaces `list`. */
int survey_again(const struct folder *folder, struct claim *claim, struct catalog *catalog,
                 struct error *error);

/* Gives every rank the boundary that rank 0 has. */
int survey_share(struct boundary *boundary, struct error *error);
