/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "contrib/reshard/fault.h"

/* How far a phase has come. Every long loop reports here, and so learns when to stop. */
struct meter {
    _Atomic(const char *) phase;
    _Atomic uint64_t done;
    _Atomic uint64_t total;
    atomic_bool halted;
};

static inline void meter_start(struct meter *meter, const char *phase, uint64_t total)
{
    meter->done = 0;
    meter->total = total;
    meter->phase = phase;
}

/* Returns 0, or -1 once the run is halted. */
static inline int meter_add(struct meter *meter, uint64_t amount, struct fault *fault)
{
    if (amount > 0)
        meter->done += amount;
    return meter->halted ? error_set(&fault->error, "the run was aborted") : 0;
}
