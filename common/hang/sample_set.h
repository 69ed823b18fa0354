/* SPDX-License-Identifier: MIT */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "common/hang/rank_activity.h"
#include "common/text/units.h"

/* A sample set is one round of samples: of a rank, a node or a mesh. It is a JSON object, since it
 * is sent and stored as it is. Its size grows with the number of different stacks, not of ranks.
 *   groups    [{ranks, state, place, stack}], the largest first. `stack` has the innermost frame
 *             first, and `place` is the innermost frame that is the program's own
 *   threads   [{ranks, name, stack}]: other threads and processes, if they were asked for
 *   notes     sentences on what could not be seen
 *   ranks, waiters, busy, unseen   how many ranks there are, have a process that waits, compute,
 *                                  and run with a stack that may not be read
 *   advanced, waited   as in struct rank_activity: the maximum over the ranks
 *   still, stillest    the minimum and the maximum of `still`
 *   calm               the minimum of `backdated_wait`, over the ranks that have one
 *   unread             some rank's stack was deferred, so that rank may be in a wait
 *   cost               the CPU time that the samples took */

/* How much a round of samples is to find out. */
enum sample_detail {
    DETAIL_MOTION,  /* only what it takes to tell whether the rank moves */
    DETAIL_STACKS,  /* stacks for display, which costs a run of py-spy */
    DETAIL_THREADS, /* also those of its other threads and processes */
};

json_t *sample_set_create(void);

/* `stack` is an array of strings, here and below. The caller keeps its references. */
void sample_set_add_rank(json_t *set, uint32_t rank, const struct rank_activity *activity,
                         const char *place, json_t *stack, int64_t cost);
void sample_set_add_thread(json_t *set, uint32_t rank, const char *name, json_t *stack);
void sample_set_add_note(json_t *set, const char *note);
void sample_set_add_progress(json_t *set);

/* Adds the samples of other ranks, and leaves out whatever is malformed. */
void sample_set_merge(json_t *set, const json_t *more);

/* How many ranks are in a group. */
uint32_t sample_set_group_size(const json_t *group);

/* For how long the samples have shown a hang, or 0. They show one while some rank stays in one wait
 * or no rank moves, unless more ranks compute than wait: a coordinator may wait for the others for
 * hours. */
int64_t sample_set_stall(const json_t *set);

/* For how long a rank has not moved, if others run with unreadable stacks and so may be waiting for
 * it; else 0. */
int64_t sample_set_possible_stall(const json_t *set);

/* The name under which a job's record keeps the stacks of an attempt. */
struct word sample_set_document(uint32_t mesh, uint32_t attempt);
