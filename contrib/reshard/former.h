/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "contrib/reshard/checksum.h"
#include "contrib/reshard/fault.h"
#include "contrib/reshard/spec.h"

/* Reads the manifest that a former run has left. */

typedef int former_taker(void *arg, const char *name, const struct checksum *checksum,
                         struct fault *fault);

/* Fails as bad input unless the file at `path` is absent, or is a manifest for the same shards as
 * `spec`: those with the same first name, and the same key map. Gives each of its shards to `take`,
 * unless that is NULL. Returns 1, 0 if there is no file, or -1. */
int former_read(const char *path, const struct spec *spec, former_taker *take, void *arg,
                struct fault *fault);
