/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/pool/ledger.h"

/* The ledger's leases, and its rules on who gets room, and at whose cost. Leases that are granted
 * and left alone cost a request nothing, unless it does not fit. */
struct queue {
    struct lease *leases;
    struct lease *pending; /* those that are not GRANTED, in the same order */
    struct lease *changed;
    uint64_t serial;  /* the last lease's */
    int64_t expiry;   /* no lease expires between the last queue_serve and this */
    bool any_expired; /* or has been renewed or removed since */

    /* Where the oldest waiting lease would go if only older ones held room, or NULL if nowhere. It
     * is worked out again only when one of those changes. */
    const struct lease *kept_for; /* NULL if it is not known */
    struct seat *kept;
};

void queue_add(struct queue *queue, struct lease *lease);
void queue_remove(struct lease *lease);
void queue_set_state(struct lease *lease, enum lease_state state);
void queue_set_expiry(struct lease *lease, int64_t expires, int64_t now);

/* The room that a lease has, or may have, has changed; with NULL, that of any. */
void queue_reconsider(struct queue *queue, const struct lease *lease);

/* Adds a lease to `changed`, unless it is there; and takes the first from it. */
void queue_note_change(struct lease *lease);
struct lease *queue_take_change(struct queue *queue);

/* Whether a lease has room that a new one may take: it has expired, or is ending anyway. */
bool queue_can_take(const struct lease *lease, int64_t now);

/* Makes the waiting leases that fit CLAIMING, and those whose room they take ENDING. Returns true
 * if it ran out of budget before all had their turn. */
bool queue_serve(struct queue *queue, struct tally *tally, int64_t now);
