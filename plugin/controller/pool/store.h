/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/pool/leasing.h"

/* Keeps the leases that have room in the job's record, for the next controller. Those that wait are
 * left out, since their clients ask again. All goes to the local record too, and either is enough.
 */
struct store;

/* Reads what an earlier controller stored. */
struct store *store_create(struct leasing *leasing);

/* Whether there was anything, which store_restore has yet to put into the new ledger. */
bool store_has_legacy(const struct store *store);
void store_restore(struct store *store);

/* Whether that came from the local record, which cannot lag behind what clients were told. */
bool store_is_complete(const struct store *store);

/* The number of the last entry, and whether the next controller will find all up to such a one. */
uint64_t store_position(const struct store *store);
bool store_has_reached(const struct store *store, uint64_t position);

/* Gives the journal what has changed. What it writes does not grow with the number of
 * leases, taken over many calls. */
void store_save(struct store *store);

/* For a lease that is about to leave the ledger. `why` is kept too, unless it is NULL. */
void store_drop(struct store *store, const struct lease *lease, const char *why);
