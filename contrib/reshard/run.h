/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "contrib/reshard/spec.h"

struct run_options {
    const char *spec_path; /* or NULL */
    bool json;
    bool progress;
};

/* Does this rank's part of a reshard, from start to end, and reports. Returns the exit status, or
 * dies of the signal that stopped it. */
int run_reshard(const struct spec *spec, const struct run_options *options);
