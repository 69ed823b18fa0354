/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "contrib/reshard/job.h"

/* The four phases of a reshard. A barrier must lie between each and the next. */

/* Each rank reads its part of the input shards, and leaves a sorted index of their files. */
int extract_run(struct job *job, struct fault *fault);

/* Rank 0 merges the indexes, and leaves the plan and a list of the files in its way. */
int sort_run(struct job *job, struct fault *fault);

/* Each rank examines its part of the files that are in the way. */
int check_run(struct job *job, struct fault *fault);

/* Each rank writes its part of the plan's shards. */
int create_run(struct job *job, struct fault *fault);
