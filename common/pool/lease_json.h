/* SPDX-License-Identifier: MIT */
#pragma once

#include <jansson.h>

#include "common/pool/lease_table.h"

/* Placements and leases as JSON. */

/* [{bundle, node, role, gpus}], as `smesh plan --json` shows it. A lease's also has `cpus`. */
json_t *placement_to_json(const struct bundle_list *request, const struct offers *offers,
                          const struct location *locations);
json_t *lease_placement_to_json(const struct lease_table *table, const struct lease *lease);

/* The stored form of a lease that holds resources, from which the next controller restores it. */
json_t *lease_save(const struct lease_table *table, const struct lease *lease);
struct lease *lease_load(struct lease_table *table, const json_t *saved, struct error *error);

/* The pool is stored as a log, whose entries have the form
 *
 *   {leases: [lease_save], tenants: {ID: TOKEN}, ended: {ID: REASON or null}}
 *
 * The leases in `ended` have freed their resources, and those in `leases` are new or changed.
 * `tenants` has the token of the mesh that may run on each of the latter, if there is one.
 * Returns the single entry that is equivalent to the array `entries`. Its `ended` has no nulls. */
json_t *lease_log_merge(const json_t *entries);
