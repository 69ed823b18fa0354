/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "contrib/reshard/fault.h"
#include "contrib/reshard/spec.h"

/* The hidden folder beside the output through which the ranks of one attempt pass files. */
struct work {
    struct path parent;
    struct path folder;
    size_t kind_length; /* the part of `folder` that all runs with this output share */
    size_t run_length;  /* and that which all attempts of this run share */
    bool exclusive;
    int lock; /* held by the rank that made the folder, else -1 */
};

/* Works out where the folder is, the same on each rank. `run` is NULL for a process alone. */
void work_locate(struct work *work, const struct spec *spec, const char *run, int attempt);

/* Makes the folder and those above it, and removes what killed runs have left. Refuses if another
 * run is writing the same output. */
int work_make(struct work *work, struct fault *fault);

struct path work_path(const struct work *work, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Makes an empty file, as a signal to other ranks. Fails with EEXIST if one of them was first. */
int work_mark(const struct path *path);

/* Whether a file exists: 1, 0 or -1. */
int work_has(const struct path *path, struct fault *fault);

/* Renames a work file to a name in the output that must be free. */
int work_publish(const struct path *draft, const struct path *path, struct fault *fault);

/* Makes the names in the output's folder durable, and those of the folders that lead to it. */
int work_sync_output(const struct work *work, struct fault *fault);

void work_unlock(struct work *work);

/* Removes a folder and its files, as far as it can. */
void work_remove_folder(const char *path);
