/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "contrib/reshard/job.h"

#define MANIFEST_VERSION 1

/* The account of a run. These are for rank 0, once all phases are over. */

/* Writes the manifest to a work file, and syncs that. */
int manifest_save(const struct job *job, const char *draft, struct fault *fault);

/* Prints it on stdout. A dry run's has estimates for sizes, and no checksums. */
int manifest_print(const struct job *job, struct fault *fault);

/* Prints a line for people, and in a dry run a table of the shards before it. */
int manifest_summarize(const struct job *job, struct fault *fault);
