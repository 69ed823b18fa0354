/* SPDX-License-Identifier: MIT */
#pragma once

#include <jansson.h>

/* A pool is stored as a history: a list of entries, each of the form
 *
 *   {leases: [lease_save], tenants: {ID: TOKEN}, ended: {ID: WHY or null}}
 *
 * The leases in `ended` have given up their room, and those in `leases` are new or changed, with
 * the tenant that this entry names or none. */

/* The one entry that says what the array `entries` comes to. Its `ended` has no nulls. */
json_t *history_fold(const json_t *entries);
