/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/scheduler/hints.h"
#include "plugin/scheduler/job_test.h"

/* Schedules the jobs that have bundles. */

/* The test places the bundles on the free resources; failing that, on those of preemptable jobs
 * too; failing that, it finds the time when enough jobs will have ended. */
int bundles_test(const struct job_test *test, const struct hints *hints);

/* Adjusts a job that has been allocated, so that its steps can start on uneven nodes. */
void bundles_started(job_record_t *job);

/* Restores what Slurm needs to requeue the job. */
void bundles_ended(job_record_t *job);

void bundles_clear_backoffs(void);
