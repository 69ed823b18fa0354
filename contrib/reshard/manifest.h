/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Writes the manifest and the summary of a run. For rank 0, once all phases are over. */
#pragma once

#include "contrib/reshard/context.h"

#define MANIFEST_VERSION 1

/* Writes the manifest to a work file, and syncs that. */
int manifest_save(const struct context *ctx, const char *draft, struct fault *fault);

/* Prints the manifest on stdout. In a dry run it has estimated sizes, and no checksums. */
int manifest_print(const struct context *ctx, struct fault *fault);

/* Prints a one-line summary, and in a dry run a table of the shards before it. */
int manifest_summarize(const struct context *ctx, struct fault *fault);
