/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/controller.h"

/* Detects whether the batch script, or salloc's command, is using CPU or doing I/O on this host
 * outside any step. Start from {0}. */
struct script_activity {
    int64_t sampled; /* on the steady clock, or 0 */
    uint64_t ticks;
    uint64_t bytes;
};

/* Whether it has been active since the last call. It reads /proc, which can block. */
bool script_activity_seen(struct script_activity *activity, const struct identity *job);
