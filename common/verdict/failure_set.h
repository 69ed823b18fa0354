/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/verdict/evidence.h"

/* The failed exits of one attempt, kept in memory that is bounded for each rank, and the verdict
 * that follows from them. */
struct failure_set;

struct failure_set *failure_set_create(int64_t attempt_started);
void failure_set_destroy(struct failure_set *set);

/* Keeps what it needs of an exit. Returns whether that rank is Failed, as exit_is_failure does.
 * Exits may come in any order. Of several exits of one rank, the first that is evidence stays. */
bool failure_set_add(struct failure_set *set, const struct rank_exit *exit);

/* All ranks have ended by themselves, so no exit that would explain the failures is missing. */
void failure_set_close(struct failure_set *set);

/* Whether ranks have failed and all were victims, so that the culprit may still be alive. */
bool failure_set_only_victims(const struct failure_set *set);

/* A new verdict from the exits so far, or NULL if no rank has failed or memory ran out.
 * Costs O(n log n) for n exits. */
struct verdict *failure_set_verdict(const struct failure_set *set);
