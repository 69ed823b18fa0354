/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/pool/offers.h"
#include "plugin/scheduler/demand.h"
#include "plugin/scheduler/trial.h"

/* What the nodes of a trial have for its job, now or once some jobs have gone. It counts idle cores
 * only, and cons_tres has the last word. */
struct census {
    const struct trial *trial;
    const struct demand *demand;
    struct offers offers; /* as of census_offer; nodes of lower Weight come first */
    int *nodes;           /* the index in Slurm's table of each offer's node */
    job_record_t **jobs;  /* that hold something on them */
    size_t job_count;
    int *places; /* the reverse of `nodes`, with -1 for the others */
    struct room *now;
    struct room *supposed;
};

/* Under SELECT_MODE_TEST_ONLY the nodes count as empty. Clear it also if this fails. */
int census_take(struct census *census, const struct trial *trial, const struct demand *demand);
void census_clear(struct census *census);

/* Supposes that a job is gone, or has only given up its cores. */
void census_suppose_gone(struct census *census, job_record_t *job, bool cores_only);

/* Brings the offers up to date with what was supposed since the last call, and forgets that. */
void census_offer(struct census *census);

/* Leaves a node out from now on. */
void census_strike(struct census *census, int node);
