/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads the manifest that an earlier run has left. */
#pragma once

#include "contrib/reshard/checksum.h"
#include "contrib/reshard/fault.h"
#include "contrib/reshard/spec.h"

typedef int old_manifest_visitor(void *arg, const char *name, const struct checksum *checksum,
                                 struct fault *fault);

/* Fails as bad input unless the file at `path` is absent, or is a manifest for the same shards as
 * `spec`: the same first name and key map. Calls `visit`, unless that is NULL, for each of its
 * shards. Returns 1, 0 if there is no file, or -1. */
int old_manifest_read(const char *path, const struct spec *spec, old_manifest_visitor *visit,
                      void *arg, struct fault *fault);
