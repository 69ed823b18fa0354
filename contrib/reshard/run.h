/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One rank's reshard from start to end: the phases, the barriers between them, and failures. */
#pragma once

#include "contrib/reshard/spec.h"

struct run_options {
    const char *spec_path; /* or NULL */
    bool json;
    bool progress;
};

/* Returns the exit status, or re-raises the signal that stopped the run. */
int run_reshard(const struct spec *spec, const struct run_options *options);
