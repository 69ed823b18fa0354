/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/scheduler/hint.h"
#include "plugin/scheduler/trial.h"

/* Answers for a job with bundles: places them on what the nodes have free, else on what its
 * candidates hold, else at the time when enough jobs have ended. */
int bundles_test(const struct trial *trial, const struct hints *hints);

/* The job has its resources. */
void bundles_started(job_record_t *job);

/* The job gives its resources back, and may be requeued. */
void bundles_ended(job_record_t *job);
