/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The hidden directory beside the output through which the ranks of one attempt pass files. */
#pragma once

#include "contrib/reshard/reshard_error.h"
#include "contrib/reshard/spec.h"

struct work_dir {
    struct path parent;
    struct path path;
    size_t output_length; /* of the prefix of `path` that all runs with this output share */
    size_t run_length;    /* of the prefix that all attempts of this run share */
    bool exclusive;
    int lock; /* held by the rank that created the directory, else -1 */
};

/* Computes the directory's path, the same on each rank. `run` is NULL for a single process. */
void work_dir_locate(struct work_dir *work, const struct spec *spec, const char *run, int attempt);

/* Creates the directory and its parents, and removes what killed runs have left. Fails if another
 * run is writing the same output. */
int work_dir_create(struct work_dir *work, struct fault *fault);

struct path work_dir_path(const struct work_dir *work, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Creates an empty marker file for other ranks. Fails with EEXIST if another rank was first. */
int work_dir_mark(const char *path);

/* Whether a file exists: 1, 0 or -1. */
int work_dir_has(const char *path, struct fault *fault);

/* Renames a work file into the output. Fails if the name exists. */
int work_dir_publish(const char *draft, const char *path, struct fault *fault);

/* Syncs the output directory and its parents. */
int work_dir_sync_output(const struct work_dir *work, struct fault *fault);

/* Unlocks the directory, marks this rank as ended, and removes the directory. Barriers do not work
 * after an abort, so rank 0 first waits for the markers of `size` ranks, or for a timeout. The
 * other ranks wait a little longer for the directory to go, in case rank 0 is dead. */
void work_dir_leave(struct work_dir *work, int rank, int size);

/* Removes a directory and its files, as far as possible. */
void work_dir_remove(const char *path);
