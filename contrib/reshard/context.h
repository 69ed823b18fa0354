/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What all phases of a reshard share on one rank: settings, inputs, counters and warnings. */
#pragma once

#include <pthread.h>

#include "common/text/warnings.h"
#include "contrib/reshard/inputs.h"
#include "contrib/reshard/keymap.h"
#include "contrib/reshard/progress.h"
#include "contrib/reshard/rank_limits.h"
#include "contrib/reshard/work_dir.h"
#include "contrib/reshard/work_file.h"

struct context {
    const struct spec *spec;
    const char *spec_path; /* or NULL */
    int rank;
    int size;
    int attempt;
    int64_t started;
    struct rank_limits limits;
    struct work_dir work;
    struct inputs inputs;
    struct keymap *keymap; /* on rank 0, or NULL */
    bool has_manifest;     /* on rank 0: whether an earlier run's manifest is in place */
    struct progress progress;

    pthread_mutex_t mutex; /* guards the next three */
    json_t *counts;        /* of the current phase */
    struct warnings warnings;
    unsigned printed;

    json_t *phases; /* on rank 0, the counts of all ranks for each finished phase */
};

/* Open a file of the work directory for reading, or create one. */
struct work_file *context_open(const struct context *ctx, const char *name, struct fault *fault);
struct work_file *context_create(const struct context *ctx, const char *name, struct fault *fault);

/* Any thread may call these three. */

/* Adds to a counter that the manifest shows for this phase. */
void context_count(struct context *ctx, const char *name, uint64_t amount);

/* Keeps a warning for the manifest, and prints the first few. */
void context_warn(struct context *ctx, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Applies `reaction` to a problem: returns 0, after a warning if one is wanted, or fails with the
 * problem followed by `advice`. */
int context_react(struct context *ctx, enum reaction reaction, struct fault *fault,
                  const char *advice, const char *format, ...)
    __attribute__((format(printf, 5, 6)));

/* Each rank but 0 reports its counts and warnings at the end of a phase. After a barrier, rank 0
 * adds them to its own. */
int context_report(struct context *ctx, const char *phase, struct fault *fault);
int context_gather(struct context *ctx, const char *phase, struct fault *fault);

/* This rank's contiguous range of a list of work items. All ranks get about the same total size. */
struct share {
    uint64_t total; /* the size of all items */
    uint64_t seen;  /* the size of the items so far */
    uint64_t first;
    uint64_t count;
    uint64_t size;
};

/* Call it for each item in order, on a share that starts with only its total set. */
void context_share(const struct context *ctx, struct share *share, uint64_t size);
