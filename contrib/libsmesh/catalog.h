/* SPDX-License-Identifier: MIT */
#pragma once

#include "contrib/libsmesh/folder.h"

/* Which boundaries of a folder are committed, decided from its files alone.
 *
 * The newest deed rules. A boundary of the deed's epoch is committed once every rank's part is
 * there. One of an earlier epoch is committed only if the deed inherited it, so nothing that the
 * ranks of an older attempt still write can count. */
struct listing {
    struct boundary boundary;
    enum standing {
        STANDING_PARTIAL,
        STANDING_COMMITTED,
        STANDING_FENCED
    } standing;
    bool settled;  /* a mark or the deed says that it is committed */
    bool finished; /* it is settled, or has all its parts */
};

struct catalog {
    struct deed deed;         /* empty if there is none, or it is damaged: then all epochs count */
    int64_t deed_epoch;       /* from its name, or 0 */
    int64_t last_epoch;       /* the highest in any name */
    struct listing *listings; /* oldest first */
    size_t count;
    struct entry *entries;
    size_t entry_count;
};

int catalog_read(struct catalog *catalog, const struct folder *folder, struct error *error);
void catalog_clear(struct catalog *catalog);

/* Fails with errno EAGAIN if boundaries have come or gone since the catalog was read. */
int catalog_check_current(const struct catalog *catalog, const struct folder *folder,
                          struct error *error);

/* The newest committed boundary before `limit`, or of all if that is NULL. All 0 if none is. */
struct boundary catalog_before(const struct catalog *catalog, const struct boundary *limit);

/* Makes sure that a committed boundary outlasts a power cut, and marks it. */
int catalog_settle(const struct folder *folder, const struct listing *listing);

/* Removes the boundaries that never had all their parts. Only for a mesh that takes the folder. */
void catalog_drop_unfinished(const struct catalog *catalog, const struct folder *folder);

/* Clears up after earlier epochs, if the folder's deed is the one with `token`. */
void catalog_tidy(const struct folder *folder, int64_t token, const struct boundary *restored);

/* Fails with errno ENOENT if that epoch has no deed, and otherwise as deed_decode does. */
int catalog_read_deed(struct deed *deed, const struct folder *folder, int64_t epoch,
                      struct error *error);

/* Removes all but the `keep` newest committed boundaries, and what can never be finished. It does
 * nothing unless the folder's deed is the one with `token`, and nobody is drafting another. */
void catalog_prune(const struct folder *folder, int64_t token, int keep);
