/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>

/* The intervals of hang detection. `limit` is --mesh-hang. Short intervals find a hang on time, and
 * long ones disturb a healthy program less. */

/* How long a node goes without progress before it reports that it is silent. */
int64_t timing_silence(int64_t limit);

/* The time between two of the agent's progress checks, when one takes `cost` of CPU time. */
int64_t timing_progress_check(int64_t limit, int64_t cost);

/* The time from the moment that all nodes are silent to the first round of samples, in a mesh of
 * `size` ranks where one node's samples take `cost`. */
int64_t timing_first_round(int64_t limit, uint32_t size, int64_t cost);

/* How long a thread must have shown no progress before the regular rounds may stop it. */
int64_t timing_first_stop(int64_t limit);

/* How much of the time before that stop may count towards a hang. It exceeds the time to the first
 * stop plus one round. The rest of the limit is left for evidence that only stops give. */
int64_t timing_max_backdate(int64_t limit);

/* The time to the next round, when the samples have shown a hang for `stall`. */
int64_t timing_next_round(int64_t limit, uint32_t size, int64_t cost, int64_t stall);
