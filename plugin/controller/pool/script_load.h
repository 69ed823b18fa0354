/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/controller.h"

/* Tells whether the job's script, or salloc's command, does work of its own on this host, which no
 * step shows. Start from {0}. */
struct script_load {
    int64_t sampled; /* on the steady clock, or 0 */
    uint64_t ticks;
    uint64_t bytes;
};

/* Whether it has worked since the last call. It reads /proc, which can block: call it on a worker.
 */
bool script_load_works(struct script_load *load, const struct identity *job);
