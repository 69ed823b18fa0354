/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/record/record.h"

/* Removes old records. */

/* Removes a record's own files, and its directory if nothing else is in it. Readers see all of the
 * record or none, and if this is cut short, the next pruning finishes it. */
void prune_record(const struct record *record);

/* These remove the user's records that were last written before `time`, on the wall clock. */
void prune_records(const struct path *state, int64_t time);
void prune_local_records(int64_t time);
