/* SPDX-License-Identifier: MIT */
#pragma once

#include <jansson.h>

#include "common/pool/ledger.h"

/* A lease as users and launchers see it, without its placement. */
json_t *lease_view(const struct ledger *ledger, const struct lease *lease, int64_t now);

/* [{bundle, node, role, gpus}] for a placement, and with `cpus` too for the seats of a lease. */
json_t *placement_view(const struct request *request, const struct offers *offers,
                       const struct spot *spots);
json_t *lease_placement_view(const struct ledger *ledger, const struct lease *lease);

/* All that is needed to bring a lease that has seats back into another ledger of the pool. */
json_t *lease_save(const struct ledger *ledger, const struct lease *lease);
struct lease *lease_load(struct ledger *ledger, const json_t *saved, struct error *error);
