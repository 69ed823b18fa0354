/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Lazy reclaim, for holders of any kind: leases in a pool, or jobs in a cluster. */

/* Whether the request would fit if the holders marked in `gone` gave up their room. */
typedef bool reclaim_test(const bool *gone, void *arg);

/* Chooses among `count` expired holders, which are in order, longest expired first, for a request
 * that does not fit as things are. Marks in `gone` those that must go: the longest expired that
 * suffice, less each that the request can do without. Returns false, with none marked, if it would
 * not fit even without them all. Makes at most count + log2(count) + 2 tests, and the set that it
 * marks is one that passed. */
bool reclaim_choose(size_t count, reclaim_test *fits, void *arg, bool *gone);
