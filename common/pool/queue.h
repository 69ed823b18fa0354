/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/pool/ledger.h"

/* The ledger's rules on who gets room, and at whose cost. */

/* Whether a lease has room that a new one may take: it has expired, or is ending anyway. */
bool queue_can_take(const struct lease *lease, int64_t now);

/* Makes the waiting leases that fit CLAIMING, and those whose room they take ENDING. Returns true
 * if it ran out of budget before all had their turn. */
bool queue_serve(struct lease *leases, struct tally *tally, int64_t now);
