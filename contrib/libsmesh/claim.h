/* SPDX-License-Identifier: MIT */
#pragma once

#include "contrib/libsmesh/catalog.h"

/* A mesh's hold on a folder, which it takes only when it first saves. A save waits for no other
 * rank, so the ranks agree on an epoch and a token beforehand, and whichever saves first writes the
 * deed and keeps it locked for as long as it lives. The lock turns other jobs away; the epoch
 * fences whoever writes on regardless. */
struct claim {
    int64_t epoch;
    int64_t token;
    struct boundary newest; /* committed when the mesh last looked; all 0 if there was none */
    bool held;
    void *lock; /* on the rank that wrote the deed */
};

/* A random number that can stand for an epoch in a name, or -1. */
int64_t claim_new_token(void);

/* Fails with errno EBUSY if a lock shows that the folder's holder lives, unless that is an earlier
 * attempt of this mesh. */
int claim_check_free(const struct catalog *catalog, const struct folder *folder,
                     struct error *error);

/* Writes the deed, unless a fellow rank has, and sets aside the boundaries that the mesh passed
 * over on its way to `restored`. Fails with errno EBUSY as claim_check_free does, and also if
 * another job has saved since the mesh looked. */
int claim_take(struct claim *claim, const struct folder *folder, const struct boundary *restored,
               struct error *error);

/* Fails with errno ESTALE once the folder has passed to another epoch. */
int claim_check(const struct claim *claim, const struct folder *folder, struct error *error);

void claim_release(struct claim *claim);

/* 1 if a lock shows that the mesh with the catalog's deed is running, else 0; -1 on failure. */
int claim_is_live(const struct catalog *catalog, const struct folder *folder);
