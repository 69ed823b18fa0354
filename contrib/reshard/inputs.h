/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The list of input shards, from the templates, globs and list files of --input. */
#pragma once

#include <sys/stat.h>

#include "contrib/reshard/reshard_error.h"
#include "contrib/reshard/spec.h"

struct context;

/* An input shard, as it was when the run began. */
struct input {
    char *path;
    uint64_t size;
    int64_t changed; /* its mtime, in nanoseconds */
};

/* The input shards in their order. Rank 0 finds them, and the others load its list. */
struct inputs {
    struct input *list;
    size_t count;
    uint64_t named;           /* how many names the templates gave, existing or not */
    struct file_id *file_ids; /* on rank 0, sorted */
};

int inputs_find(struct context *ctx, struct fault *fault);
int inputs_save(const struct context *ctx, struct fault *fault);
int inputs_load(struct context *ctx, struct fault *fault);

/* Opens a shard for reading, unless it has changed. Returns the descriptor, or -1. */
int inputs_open(const struct input *input, struct fault *fault);

/* Fails if a shard has changed since the run began, which can happen while it is open. */
int inputs_check_unchanged(const struct inputs *inputs, struct fault *fault);

/* Whether this file is an input, under whatever name. Only rank 0 knows. */
bool inputs_include(const struct inputs *inputs, const struct stat *file);

void inputs_clear(struct inputs *inputs);
