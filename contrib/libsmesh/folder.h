/* SPDX-License-Identifier: MIT */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "common/checkpoint/manifest.h"

/* The names in a checkpoint folder, as docs/checkpoint-format.md gives them. Whatever else is in
 * the folder is left alone. Calls that take no `error` only set errno. */
struct folder {
    char path[PATH_MAX - 128]; /* absolute, so that the program may change its directory */
    char shown[160];           /* as the user wrote it, for messages */
};

struct entry {
    enum entry_kind {
        ENTRY_DEED,
        ENTRY_DRAFT, /* of a deed; its token stands in for the epoch */
        ENTRY_PROBE, /* shows that ranks share the folder; with a token too */
        ENTRY_GROWTH,
        ENTRY_GROWTH_COPY,
        ENTRY_BOUNDARY,
        ENTRY_ASIDE, /* a boundary that a run did not go on from, kept for its owner */
        ENTRY_TRASH, /* a boundary on its way out */
    } kind;
    int64_t epoch;
    int64_t boundary; /* 0 for the kinds before ENTRY_BOUNDARY */
};

/* A part has this after its name until it is durable. */
#define FOLDER_DRAFT_SUFFIX ".draft"

struct path {
    char text[PATH_MAX];
};

/* With `create`, it makes the folder and its parents. */
int folder_open(struct folder *folder, const char *path, bool create, struct error *error);

/* Whether it has parts itself, as one boundary of a checkpoint folder does. */
bool folder_is_boundary(const struct folder *folder);

/* Makes the names that lead to the folder durable. */
int folder_sync_parents(const struct folder *folder);

struct entry folder_entry_of(const struct boundary *boundary);
struct path folder_path(const struct folder *folder, struct entry entry);

/* A rank's file in a boundary or growth entry. */
struct path folder_rank_path(const struct folder *folder, struct entry entry, uint32_t rank,
                             uint32_t size);

/* The last names of a path that came from here: those below the folder. */
const char *folder_relative(const struct folder *folder, const struct path *path);

/* The entries in order of kind, epoch and boundary, for the caller to free. NULL on failure. */
struct entry *folder_list(const struct folder *folder, size_t *count, struct error *error);

/* How many parts a boundary has, or -1. `size` is the mesh's, or 0 to take it from the names. */
int64_t folder_count_parts(const struct folder *folder, struct entry entry, uint32_t *size);

/* A mark remembers that a boundary had all its parts, so that a later loss shows as damage. */
int folder_mark(const struct folder *folder, struct entry entry);
int folder_is_marked(const struct folder *folder, struct entry entry); /* 1, 0 or -1 */

/* Makes a boundary or growth entry, unless another rank has. */
int folder_make(const struct folder *folder, struct entry entry);

/* Makes the folder's names durable, and those in `entry` unless that is NULL. */
int folder_sync(const struct folder *folder, const struct entry *entry);

/* Removes only files with names of ours. A boundary vanishes at once, as a whole; emptying a
 * directory is best effort. What is gone already is no failure, here and in the next call. */
int folder_remove(const struct folder *folder, struct entry entry);

int folder_set_aside(const struct folder *folder, const struct boundary *boundary);

/* Opens a regular file to read. Anything else is EBADMSG, and does not block. */
FILE *folder_open_file(const struct path *path);
void folder_close_file(FILE *file);

/* Reads exactly `count` bytes. A short file is EBADMSG. */
int folder_read(FILE *file, void *bytes, size_t count, struct error *error);

/* Reads the envelope at the start of a file, for the caller to free. */
char *folder_read_envelope(FILE *file, size_t *size, struct error *error);
