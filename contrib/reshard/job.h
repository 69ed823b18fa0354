/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <pthread.h>

#include "contrib/reshard/budget.h"
#include "contrib/reshard/inputs.h"
#include "contrib/reshard/keymap.h"
#include "contrib/reshard/meter.h"
#include "contrib/reshard/work.h"

/* One rank's part of a reshard. */
struct job {
    const struct spec *spec;
    const char *spec_path; /* or NULL */
    int rank;
    int size;
    int attempt;
    int64_t started;
    struct budget budget;
    struct work work;
    struct inputs inputs;
    struct keymap *keymap; /* on rank 0, or NULL */
    bool has_manifest;     /* on rank 0: whether that of a former run is in its place */
    struct meter meter;

    pthread_mutex_t mutex; /* guards the next three */
    json_t *counts;        /* of the current phase */
    struct warnings warnings;
    unsigned printed;

    json_t *phases; /* on rank 0, the counts of all ranks for each finished phase */
};

/* Any thread may call these three. */

/* Adds to a figure that the manifest shows for this phase. */
void job_count(struct job *job, const char *name, uint64_t amount);

/* Keeps a warning for the manifest, and prints the first few. */
void job_warn(struct job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Ignores a fact or warns of it, and returns 0; or fails with it, followed by `cure`. */
int job_react(struct job *job, enum reaction reaction, struct fault *fault, const char *cure,
              const char *format, ...) __attribute__((format(printf, 5, 6)));

/* Each rank but 0 reports its counts and warnings at the end of a phase. After a barrier, rank 0
 * adds them to its own. */
int job_report(struct job *job, const char *phase, struct fault *fault);
int job_gather(struct job *job, const char *phase, struct fault *fault);

/* This rank's stretch of a list of tasks. Ranks get about the same size each, in their order. */
struct share {
    uint64_t total; /* the size of all tasks */
    uint64_t seen;  /* and of those offered so far */
    uint64_t first;
    uint64_t count;
    uint64_t size;
};

/* Offers the next task to a share, which starts with only its total set. */
void job_share(const struct job *job, struct share *share, uint64_t size);

void job_clear(struct job *job);
