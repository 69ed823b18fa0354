/* SPDX-License-Identifier: MIT */
/* The files of a checkpoint folder, named as in docs/checkpoint-format.md. Other files in the
 * folder are never touched. Calls that take no `error` only set errno. */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "common/checkpoint/headers.h"
#include "common/os/path.h"

struct folder {
    char path[PATH_MAX - 128]; /* absolute, so that the program may change its directory */
    char shown[160];           /* as the user wrote it, for messages */
};

struct entry {
    enum entry_kind {
        ENTRY_DEED,
        ENTRY_DRAFT, /* of a deed; a token replaces the epoch */
        ENTRY_PROBE, /* tests that ranks share the folder; also has a token */
        ENTRY_GROWTH,
        ENTRY_GROWTH_COPY,
        ENTRY_BOUNDARY,
        ENTRY_ASIDE, /* a boundary that a restore skipped, kept for the user */
        ENTRY_TRASH, /* a boundary that is being removed */
    } kind;
    int64_t epoch;
    int64_t boundary; /* 0 for the kinds before ENTRY_BOUNDARY */
};

/* The suffix of a part's file name until the part is synced. */
#define FOLDER_DRAFT_SUFFIX ".draft"

/* Whether an errno means that the file system has no locks, or no hard links. */
static inline bool folder_is_unsupported(int number)
{
    return number == ENOSYS || number == ENOTSUP || number == EINVAL || number == EPERM;
}

/* With `create`, makes the folder and its parents. */
int folder_open(struct folder *folder, const char *path, bool create, struct error *error);

/* Whether the folder directly contains parts, and so is really one boundary's directory. */
bool folder_is_boundary(const struct folder *folder);

/* Syncs the directories above the folder. */
int folder_sync_parents(const struct folder *folder);

struct entry folder_entry_of(const struct boundary *boundary);
struct path folder_path(const struct folder *folder, struct entry entry);

/* A rank's file in a boundary or growth entry. */
struct path folder_rank_path(const struct folder *folder, struct entry entry, uint32_t rank,
                             uint32_t size);

/* A path from folder_path or folder_rank_path, relative to the folder. */
const char *folder_relative(const struct folder *folder, const struct path *path);

/* The entries in order of kind, epoch and boundary, for the caller to free. NULL on failure. */
struct entry *folder_list(const struct folder *folder, size_t *count, struct error *error);

/* How many parts a boundary has, or -1. `size` is the mesh's, or 0 to take it from the names. */
int64_t folder_count_parts(const struct folder *folder, struct entry entry, uint32_t *size);

/* A marker file records that a boundary had all its parts, so that a later loss counts as
 * damage. */
void folder_mark(const struct folder *folder, struct entry entry);
int folder_is_marked(const struct folder *folder, struct entry entry); /* 1, 0 or -1 */

/* Creates the directory of a boundary or growth entry, unless it exists. */
int folder_make(const struct folder *folder, struct entry entry);

/* Syncs the folder, and the directory `entry` unless that is NULL. */
int folder_sync(const struct folder *folder, const struct entry *entry);

/* Removes an entry, but no file in it that we did not name. A boundary disappears atomically;
 * emptying its directory is best effort. Here and in folder_set_aside, a missing entry is no
 * error. */
int folder_remove(const struct folder *folder, struct entry entry);

int folder_set_aside(const struct folder *folder, const struct boundary *boundary);

/* Opens a regular file for reading. Any other type of file fails with EBADMSG, without blocking. */
FILE *folder_open_file(const struct path *path);
void folder_close_file(FILE *file);

/* Reads exactly `count` bytes. A short file is EBADMSG. */
int folder_read(FILE *file, void *bytes, size_t count, struct error *error);

/* Reads the envelope at the start of a file, for the caller to free. */
char *folder_read_envelope(FILE *file, size_t *size, struct error *error);
