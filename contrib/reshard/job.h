/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What all phases of a reshard share on one rank: settings, inputs, counters and warnings. */
#pragma once

#include <pthread.h>

#include "contrib/reshard/budget.h"
#include "contrib/reshard/inputs.h"
#include "contrib/reshard/keymap.h"
#include "contrib/reshard/meter.h"
#include "contrib/reshard/work.h"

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
    bool has_manifest;     /* on rank 0: whether an earlier run's manifest is in place */
    struct meter meter;

    pthread_mutex_t mutex; /* guards the next three */
    json_t *counts;        /* of the current phase */
    struct warnings warnings;
    unsigned printed;

    json_t *phases; /* on rank 0, the counts of all ranks for each finished phase */
};

/* Any thread may call these three. */

/* Adds to a counter that the manifest shows for this phase. */
void job_count(struct job *job, const char *name, uint64_t amount);

/* Keeps a warning for the manifest, and prints the first few. */
void job_warn(struct job *job, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Applies `reaction` to a problem: returns 0, after a warning if one is wanted, or fails with the
 * problem followed by `advice`. */
int job_react(struct job *job, enum reaction reaction, struct fault *fault, const char *cure,
              const char *format, ...) __attribute__((format(printf, 5, 6)));

/* Each rank but 0 reports its counts and warnings at the end of a phase. After a barrier, rank 0
 * adds them to its own. */
int job_report(struct job *job, const char *phase, struct fault *fault);
int job_gather(struct job *job, const char *phase, struct fault *fault);

/* This rank's contiguous range of a list of work items. All ranks get about the same total size. */
struct share {
    uint64_t total; /* the size of all items */
    uint64_t seen;  /* the size of the items so far */
    uint64_t first;
    uint64_t count;
    uint64_t size;
};

/* Call it for each item in order, on a share that starts with only its total set. */
void job_share(const struct job *job, struct share *share, uint64_t size);

void job_clear(struct job *job);
