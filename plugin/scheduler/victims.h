/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/scheduler/trial.h"

/* A trial's candidates, in the order in which they are to give way: the expired leases, longest
 * expired first, and then those of the site's own preemption. */
struct victims {
    struct candidate {
        job_record_t *job;
        int64_t expired; /* 0 for one of the site's */
        size_t place;    /* in Slurm's order */
    } * all;
    size_t count;
    size_t lease_count;
};

/* Gathers none if there is a lease among them while earlier ones are still ending: their room may
 * be enough, and no working job is to go in that lease's stead. */
void victims_gather(struct victims *victims, const struct trial *trial);
void victims_clear(struct victims *victims);

/* Whether the job fits once the jobs in `gone` have given way. If so it fills in the `nodes` that
 * it would take. */
typedef bool victims_test(list_t *gone, bitstr_t *nodes, void *arg);

/* Chooses among the first `count`, as the pool does among its leases. Returns a new list of those
 * that must go, or NULL if there is no use in any. */
list_t *victims_choose(const struct victims *victims, size_t count, victims_test *fits, void *arg);

/* Whether the job gives way by being suspended, and so keeps its memory and GPUs. */
bool victims_only_pauses(job_record_t *job);

/* Notes for whom the trial's victims are to end. */
void victims_claim(const struct trial *trial);
