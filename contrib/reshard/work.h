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

/* Makes the names in the output's folder durable. */
int work_sync_output(const struct work *work, struct fault *fault);

void work_unlock(struct work *work);
void work_remove(const struct work *work);
