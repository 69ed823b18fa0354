/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/pool/tally.h"

/* A ledger knows who holds what of a pool, and who waits. It has no clock and stops nobody: its
 * owner calls ledger_serve after each change, and acts on the states of the leases. */
struct ledger;

#define LEASES_MAX 10000
#define LEASE_ID_SIZE 33
#define LEASE_TTL (2 * MINUTE)
#define NEVER INT64_MAX

enum lease_state {
    LEASE_WAITING,  /* for room */
    LEASE_CLAIMING, /* it has its seats, but leases that are ending are still on those nodes */
    LEASE_GRANTED,  /* also once it has expired */
    LEASE_ENDING    /* its room stays taken until its owner has stopped its ranks and removes it */
};

/* Read the fields freely. Only `owner` is the caller's to write. */
struct lease {
    struct lease *prev, *next; /* in the order in which they were asked for */
    char id[LEASE_ID_SIZE];
    struct request request;
    enum lease_state state;
    int64_t ttl;        /* or NEVER */
    int64_t expires;    /* NEVER until it is granted */
    bool *keep_off;     /* for each node; or NULL */
    struct seat *seats; /* for each bundle; NULL while it waits */
    struct error why;   /* what it waits for, or why it ends */
    bool tried;         /* it has not fitted, and no room has come free since */
    void *owner;

    struct queue *queue;
    uint64_t serial;
    struct lease *prev_pending, *next_pending;
    struct lease *prev_changed, *next_changed;
};

/* Copies `total`. NULL if memory ran out. */
struct ledger *ledger_create(const struct offers *total);
void ledger_destroy(struct ledger *ledger);

const struct offers *ledger_total(const struct ledger *ledger);
struct lease *ledger_leases(const struct ledger *ledger);
struct lease *ledger_find(const struct ledger *ledger, const char *id);

/* Those that are not GRANTED, oldest first, along `next_pending`. */
struct lease *ledger_pending(const struct ledger *ledger);

/* Each lease whose state, seats or expiry have changed, or that the owner has noted, once; then
 * NULL. */
struct lease *ledger_take_change(struct ledger *ledger);
void ledger_note_change(struct lease *lease);

#define LEDGER_NEVER_FITS "the job can never hold these bundles"

/* Adds a waiting lease, which takes over `request` and copies `keep_off`. A request that the pool
 * could not hold even if it were empty is refused with LEDGER_NEVER_FITS, and changes nothing. */
struct lease *ledger_ask(struct ledger *ledger, const char *id, struct request *request,
                         int64_t ttl, const bool *keep_off, struct error *error);

/* Adds a lease that an earlier ledger of this pool had given `seats`, as CLAIMING or, if it has an
 * expiry, GRANTED. Takes over `request` and `seats`, unless they are refused as not of this pool.
 */
struct lease *ledger_restore(struct ledger *ledger, const char *id, struct request *request,
                             struct seat *seats, int64_t ttl, int64_t expires, struct error *error);

/* Gives a lease other nodes to keep off. If it is on one of them it waits again, in its old place
 * in the queue. Refused like ledger_ask. */
int ledger_move(struct ledger *ledger, struct lease *lease, const bool *keep_off,
                struct error *error);

/* Gives room to the waiting leases that fit, oldest first, and ends the expired ones whose room
 * they need. Younger leases may pass the oldest until they alone are in its way; from then on, the
 * room that it needs is kept for it. Returns true if hard requests have used up its budget before
 * all had their turn: call it again soon. */
bool ledger_serve(struct ledger *ledger, int64_t now);

/* Moves the expiry of a granted lease to `ttl` from now. */
void ledger_renew(struct lease *lease, int64_t ttl, int64_t now);

/* Makes a lease ENDING, unless it is already. */
void ledger_end(struct lease *lease, const char *why);

/* Frees a lease, in any state, and its room. */
void ledger_remove(struct ledger *ledger, struct lease *lease, int64_t now);

/* Replaces `offers` by the total less the unexpired leases. Returns -1 if memory ran out. */
int ledger_offers(struct ledger *ledger, int64_t now, struct offers *offers);

/* When to serve again, at the latest, for the sake of a lease that expires; or NEVER. */
int64_t ledger_next_expiry(const struct ledger *ledger);

/* Nothing is granted or on offer until this is called with NULL. Waiting leases give `why`. */
void ledger_pause(struct ledger *ledger, const char *why);

/* For each node, until when a lease has or had it: 0 if none ever did, and NEVER if there is no end
 * in sight, as on all nodes while a lease waits. */
void ledger_busy_until(const struct ledger *ledger, int64_t *until);

/* Takes a node out of the pool for good. The leases on it end, as do those that wait in vain. One
 * that never expires is left for its holder to move. */
void ledger_close_node(struct ledger *ledger, uint32_t node, const char *why);

/* Ends all leases. From now on the pool offers and grants nothing. */
void ledger_stop(struct ledger *ledger, const char *why);
