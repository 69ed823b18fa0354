/* SPDX-License-Identifier: MIT */
/* Lists the boundaries of a checkpoint folder, decides which are committed, and prunes old ones.
 *
 * The newest deed decides. A boundary of the deed's epoch is committed once every rank's part
 * exists. A boundary of an earlier epoch is committed only if the deed inherited it, so late writes
 * by the ranks of an older attempt never count. */
#pragma once

#include "common/checkpoint/folder.h"

struct boundary_info {
    struct boundary boundary;
    enum boundary_status {
        BOUNDARY_PARTIAL,
        BOUNDARY_COMMITTED,
        BOUNDARY_FENCED
    } status;
    bool recorded; /* its marker file or the deed says that it is committed */
    bool complete; /* it is recorded as committed, or has all its parts */
};

struct boundary_list {
    struct deed deed;                 /* empty if missing or damaged: then all epochs count */
    int64_t deed_epoch;               /* from the deed's file name, or 0 */
    int64_t last_epoch;               /* the highest in any file name */
    struct boundary_info *boundaries; /* oldest first */
    size_t count;
    struct entry *entries;
    size_t entry_count;
};

int boundary_list_read(struct boundary_list *list, const struct folder *folder,
                       struct error *error);
void boundary_list_clear(struct boundary_list *list);

/* Fails with errno EAGAIN if boundaries were added or removed since the list was read. */
int boundary_list_check_unchanged(const struct boundary_list *list, const struct folder *folder,
                                  struct error *error);

/* 1 if the newest deed is locked, and so its mesh is running, else 0; -1 on failure. */
int boundary_list_is_locked(const struct boundary_list *list, const struct folder *folder);

/* The newest committed boundary before `limit`, which may be NULL. All 0 if there is none. */
struct boundary boundary_list_newest(const struct boundary_list *list,
                                     const struct boundary *limit);

/* Syncs a committed boundary, and creates its marker file. */
int boundary_list_mark_committed(const struct folder *folder, const struct boundary_info *info);

/* Removes the boundaries that lack parts. Only for a mesh that is taking ownership. */
void boundary_list_drop_unfinished(const struct boundary_list *list, const struct folder *folder);

/* Cleans up after earlier epochs, if the folder's deed has `token`. */
void boundary_list_clean_up(const struct folder *folder, int64_t token,
                            const struct boundary *restored);

/* Fails with errno ENOENT if that epoch has no deed, and otherwise as deed_decode does. */
int boundary_list_read_deed(struct deed *deed, const struct folder *folder, int64_t epoch,
                            struct error *error);

/* Removes all but the `keep` newest committed boundaries, and those that can never be finished.
 * Does nothing if the folder's deed does not have `token`, or another mesh is writing a new
 * deed. */
void boundary_list_prune(const struct folder *folder, int64_t token, int keep);
