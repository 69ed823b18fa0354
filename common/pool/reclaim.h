/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Chooses which expired holders of resources to end: leases in a pool, or jobs in a cluster. */

/* Whether the request would fit if the holders marked in `gone` freed their resources. */
typedef bool reclaim_test(const bool *gone, void *arg);

/* Chooses among `count` holders, sorted longest expired first, for a request that does not fit now.
 * Marks in `gone` the shortest prefix that suffices, minus each holder that is not needed. Returns
 * false, with none marked, if the request would not fit even with all gone. Makes at most count +
 * log2(count) + 2 tests, and the marked set is one that passed. */
bool reclaim_choose(size_t count, reclaim_test *fits, void *arg, bool *gone);
