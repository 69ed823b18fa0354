/* SPDX-License-Identifier: MIT */
/* A mesh's ownership of a checkpoint folder, which it takes at its first save.
 *
 * A save waits for no other rank, so the ranks agree on an epoch and a token beforehand. The rank
 * that saves first writes the deed, and holds a lock on it until it exits. The lock keeps other
 * jobs out; the epoch fences off a writer that continues anyway. */
#pragma once

#include "common/checkpoint/boundary_list.h"

struct ownership {
    int64_t epoch;
    int64_t token;
    struct boundary newest; /* the newest committed one at the last scan, or all 0 */
    bool held;
    void *lock; /* on the rank that wrote the deed */
};

/* A random number that can replace the epoch in a file name, or -1. */
int64_t ownership_new_token(void);

/* Fails with errno EBUSY if the deed is locked, unless by an earlier attempt of this mesh. */
int ownership_check_free(const struct boundary_list *list, const struct folder *folder,
                         struct error *error);

/* Writes the deed, unless another of our ranks has, and sets aside the boundaries newer than
 * `restored` that the restore skipped. Fails with errno EBUSY as ownership_check_free does, and
 * also if another job has saved since the last scan. */
int ownership_take(struct ownership *ownership, const struct folder *folder,
                   const struct boundary *restored, struct error *error);

/* Fails with errno ESTALE once a later epoch owns the folder. */
int ownership_check(const struct ownership *ownership, const struct folder *folder,
                    struct error *error);

void ownership_release(struct ownership *ownership);
