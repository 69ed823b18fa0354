/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <archive_entry.h>

#include "contrib/reshard/job.h"
#include "contrib/reshard/spool.h"

/* A tar work file that an input shard expands into, and that may not grow without end. */
struct expansion {
    struct job *job;
    const struct input *input;
    struct fault *fault; /* filled in by each call that fails */
    struct spool *spool;
    struct archive *writer; /* made for the first member */
    bool failed;            /* whether a write has */
    uint64_t size;
};

/* Fails if a shard that holds this many bytes is past --max-expansion. */
int expansion_check(const struct job *job, const struct input *input, uint64_t size,
                    struct fault *fault);

int expansion_open(struct expansion *expansion, struct job *job, const struct input *input,
                   const char *path, struct fault *fault);

/* The file is written either as bytes that are tar already, */
int expansion_write(struct expansion *expansion, const void *bytes, size_t count);

/* or by members, each as a header, its data and an end. */
int expansion_begin_member(struct expansion *expansion, struct archive_entry *entry);
int expansion_write_member(struct expansion *expansion, const void *bytes, size_t count);
int expansion_end_member(struct expansion *expansion);

/* Closes the file, if it was opened. Returns `result`, unless that fails only now. */
int expansion_finish(struct expansion *expansion, int result);
