/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The phases of a reshard, in order. A barrier must separate each from the next. */
#pragma once

#include "contrib/reshard/job.h"

/* Each rank reads its share of the input shards, and writes a sorted index of their files. */
int extract_run(struct job *job, struct fault *fault);

/* Rank 0 merges the indexes, and writes the plan and the list of existing files. */
int sort_run(struct job *job, struct fault *fault);

/* Each rank checks its share of the existing files. */
int check_run(struct job *job, struct fault *fault);

/* Each rank writes its share of the plan's shards. */
int create_run(struct job *job, struct fault *fault);
