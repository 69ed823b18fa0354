/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/pool/lease_table.h"

/* The scheduling policy of the lease table: which leases get resources, and which are reclaimed for
 * them. Granted leases add nothing to the cost of a request, unless it does not fit. */
struct lease_queue {
    struct lease *leases;
    struct lease *pending; /* those that are not GRANTED, in the same order */
    struct lease *changed;
    uint64_t serial;  /* the last lease's */
    int64_t expiry;   /* no lease expires between the last pass and this time */
    bool any_expired; /* at the last check; it may have been renewed or removed since */

    /* The reservation: where the oldest waiting lease would go if only older leases held resources,
     * or NULL if nowhere. It is recomputed only when one of those changes. */
    const struct lease *reserved_for; /* NULL if it is not known */
    struct bundle_alloc *reserved;
};

void lease_queue_add(struct lease_queue *queue, struct lease *lease);
void lease_queue_remove(struct lease *lease);
void lease_queue_set_state(struct lease *lease, enum lease_state state);
void lease_queue_set_expiry(struct lease *lease, int64_t expires, int64_t now);

/* Has all waiting leases tried again, because the resources of `lease` (NULL: of any) changed. */
void lease_queue_retry(struct lease_queue *queue, const struct lease *lease);

/* Removes a lease from `changed`, if it is there. */
void lease_queue_clear_changed(struct lease *lease);

/* Whether a lease holds resources that another may take: it has expired, or is ending anyway. */
bool lease_is_reclaimable(const struct lease *lease, int64_t now);

/* Makes the waiting leases that fit CLAIMING, and the leases that they reclaim ENDING. Returns true
 * if the budget ran out before all were tried. */
bool lease_queue_schedule(struct lease_queue *queue, struct pool_usage *usage, int64_t now);
