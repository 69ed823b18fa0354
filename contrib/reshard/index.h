/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The index: one sort item for each file in the input shards, with its name, place and sort key. */
#pragma once

#include <stdint.h>

#include "contrib/reshard/sort_key.h"
#include "contrib/reshard/sorter.h"
#include "contrib/reshard/tar.h"
#include "contrib/reshard/work_dir.h"

#define MEMBER_NAME_MAX 4096

/* All data is moved as members of uncompressed tar, which lie in one of three files. */
enum place {
    PLACE_INPUT,    /* the input shard itself */
    PLACE_UNPACKED, /* a work file with the shard as plain tar */
    PLACE_LINKS,    /* a work file with the shard's hard links as files of their own */
};

struct extent {
    struct span span;
    uint32_t input;
    uint32_t place;
};

/* Extends `extent` by `next` if that directly follows it. Returns whether it did. */
bool extent_join(struct extent *extent, const struct extent *next);

/* One file of a record. The index is sorted by record, input and position. */
struct index_entry {
    const char *prefix; /* any "./"; the file's name is this, the record and the extension */
    const char *record;
    const char *extension;
    uint64_t position; /* within its input */
    uint64_t streak;   /* where this run of adjacent files of the record starts */
    struct extent extent;
    const unsigned char *key; /* if it is the file that --key names */
    size_t key_size;
    bool is_in_sample;
    bool is_relative_link; /* a symbolic link, whose target may be another member */
};

/* What a rank leaves beside its index, in the file that index_prefix names. */
struct index_summary {
    uint64_t runs;
    uint64_t tildes; /* the largest member_count_tildes of its files */
};

/* The work file for a place other than PLACE_INPUT. */
struct path index_place(const struct work_dir *work, uint32_t input, enum place place);

/* The path prefix of the sorted runs that hold a rank's index. */
struct path index_prefix(const struct work_dir *work, int rank);

/* The name has at most MEMBER_NAME_MAX bytes, and `key` may be empty. */
int index_add(struct sorter *sorter, struct archive_entry *entry, uint64_t position,
              uint64_t streak, const struct extent *extent, const struct sort_key *key,
              struct fault *fault);

/* The result points into `item`. */
struct index_entry index_decode(const unsigned char *item, size_t size);
