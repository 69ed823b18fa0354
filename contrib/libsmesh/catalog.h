/* SPDX-License-Identifier: MIT */
/* Lists the boundaries of a checkpoint folder, decides which are committed, and prunes old ones.
 *
 * The newest deed decides. A boundary of the deed's epoch is committed once every rank's part
 * exists. A boundary of an earlier epoch is committed only if the deed inherited it, so late writes
 * by the ranks of an older attempt never count. */
#pragma once

#include "contrib/libsmesh/folder.h"

struct listing {
    struct boundary boundary;
    enum standing {
        STANDING_PARTIAL,
        STANDING_COMMITTED,
        STANDING_FENCED
    } standing;
    bool settled;  /* its marker file or the deed says that it is committed */
    bool finished; /* it is recorded as committed, or has all its parts */
};

struct catalog {
    struct deed deed;         /* empty if missing or damaged: then all epochs count */
    int64_t deed_epoch;       /* from the deed's file name, or 0 */
    int64_t last_epoch;       /* the highest in any file name */
    struct listing *listings; /* oldest first */
    size_t count;
    struct entry *entries;
    size_t entry_count;
};

int catalog_read(struct catalog *catalog, const struct folder *folder, struct error *error);
void catalog_clear(struct catalog *catalog);

/* Fails with errno EAGAIN if boundaries were added or removed since the list was read. */
int catalog_check_current(const struct catalog *catalog, const struct folder *folder,
                          struct error *error);

/* The newest committed boundary before `limit`, which may be NULL. All 0 if there is none. */
struct boundary catalog_before(const struct catalog *catalog, const struct boundary *limit);

/* Syncs a committed boundary, and creates its marker file. */
int catalog_settle(const struct folder *folder, const struct listing *listing);

/* Removes the boundaries that lack parts. Only for a mesh that is taking ownership. */
void catalog_drop_unfinished(const struct catalog *catalog, const struct folder *folder);

/* Cleans up after earlier epochs, if the folder's deed has `token`. */
void catalog_tidy(const struct folder *folder, int64_t token, const struct boundary *restored);

/* Fails with errno ENOENT if that epoch has no deed, and otherwise as deed_decode does. */
int catalog_read_deed(struct deed *deed, const struct folder *folder, int64_t epoch,
                      struct error *error);

/* Removes all but the `keep` newest committed boundaries, and those that can never be finished.
 * Does nothing if the folder's deed does not have `token`, or another mesh is writing a new
 * deed. */
void catalog_prune(const struct folder *folder, int64_t token, int keep);
