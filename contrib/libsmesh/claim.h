/* SPDX-License-Identifier: MIT */
#pragma once

#include "contrib/libsmesh/catalog.h"

/* A mesh's hold on a folder. Rank 0 writes the deed of a new epoch, and keeps it locked for as long
 * as it lives. The lock turns other jobs away; the epoch fences whoever writes on regardless. */
struct claim {
    struct deed deed;
    void *lock; /* on rank 0 */
};

/* For rank 0. Fails with errno EBUSY if the folder's holder lives, unless that is an earlier
 * attempt of this mesh. */
int claim_take(struct claim *claim, const struct folder *folder, struct error *error);

/* For the other ranks, with the epoch and token that rank 0 chose. */
int claim_join(struct claim *claim, const struct folder *folder, int64_t epoch, int64_t token,
               struct error *error);

/* Fails with errno ESTALE once the folder has passed to another epoch. */
int claim_check(const struct claim *claim, const struct folder *folder, struct error *error);

void claim_release(struct claim *claim);

/* Whether the mesh that has the catalog's deed is still running. */
bool claim_is_live(const struct catalog *catalog, const struct folder *folder);
