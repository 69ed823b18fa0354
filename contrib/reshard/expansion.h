/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A temporary tar file that an input shard is unpacked into, limited by --max-expansion. */
#pragma once

#include <archive_entry.h>

#include "contrib/reshard/job.h"
#include "contrib/reshard/spool.h"

struct expansion {
    struct job *job;
    const struct input *input;
    struct fault *fault; /* filled in by each call that fails */
    struct spool *spool;
    struct archive *writer; /* made for the first member */
    bool failed;            /* whether a write has failed */
    uint64_t size;
};

/* Fails if `size` unpacked bytes are more than --max-expansion allows for `input`. */
int expansion_check(const struct job *job, const struct input *input, uint64_t size,
                    struct fault *fault);

int expansion_open(struct expansion *expansion, struct job *job, const struct input *input,
                   const char *path, struct fault *fault);

/* Appends bytes that are already in tar format. */
int expansion_write(struct expansion *expansion, const void *bytes, size_t count);

/* Alternatively, appends one member at a time: its header, its data and its end. */
int expansion_begin_member(struct expansion *expansion, struct archive_entry *entry);
int expansion_write_member(struct expansion *expansion, const void *bytes, size_t count);
int expansion_end_member(struct expansion *expansion);

/* Closes the file, if it was opened. Returns `result`, or -1 if closing fails. */
int expansion_finish(struct expansion *expansion, int result);
