/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* One run of one job. A requeued job keeps its id and reuses its step ids, so the restart count is
 * part of every key. */
struct identity {
    char cluster[64];
    uint32_t job; /* of a heterogeneous job, the leading one */
    uint32_t restarts;
    uid_t uid;
};
