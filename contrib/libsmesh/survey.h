/* SPDX-License-Identifier: MIT */
#pragma once

#include "contrib/libsmesh/claim.h"

/* How the ranks come to one view of a folder, without taking it. All three are collectives. */

/* Makes the folder if need be, checks that all ranks have the same one, and fills in the claim. */
int survey_open(struct folder *folder, const char *path, struct claim *claim, struct error *error);

/* Brings the claim's epoch and newest boundary up to date. Rank 0 also gets the catalog, in place
 * of the one that it had. */
int survey_again(const struct folder *folder, struct claim *claim, struct catalog *catalog,
                 struct error *error);

/* Gives every rank the boundary that rank 0 has. */
int survey_share(struct boundary *boundary, struct error *error);
