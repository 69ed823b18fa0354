/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Writes a run's manifest and summary once all phases are over, and reads old manifests. For rank
 * 0. */
#pragma once

#include "contrib/reshard/checksum.h"
#include "contrib/reshard/context.h"

/* Writes the manifest to a work file, and syncs that. */
int manifest_save(const struct context *ctx, const char *draft, struct fault *fault);

/* Prints the manifest. In a dry run it has estimated sizes, and no checksums. */
int manifest_print(const struct context *ctx, FILE *out, struct fault *fault);

/* Prints a one-line summary, and in a dry run a table of the shards before it. */
int manifest_summarize(const struct context *ctx, struct fault *fault);

typedef int manifest_visitor(void *arg, const char *name, const struct checksum *checksum,
                             struct fault *fault);

/* Reads an earlier run's manifest. Fails as bad input unless the file at `path` is absent, or is a
 * manifest for the same shards as `spec`: the same first name and key map. Calls `visit`, unless
 * that is NULL, for each of its shards. Returns 1, 0 if there is no file, or -1. */
int manifest_read(const char *path, const struct spec *spec, manifest_visitor *visit, void *arg,
                  struct fault *fault);
