/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/pool/pool_usage.h"

/* The leases of a pool: which resources each holds, and which leases wait. It has no clock and
 * stops no process: the caller runs lease_table_schedule after each change, and acts on the
 * states. */
struct lease_table;

#define LEASES_MAX 10000
#define LEASE_ID_SIZE 33
#define LEASE_TTL (2 * MINUTE)
#define NEVER INT64_MAX

enum lease_state {
    LEASE_WAITING,  /* for resources */
    LEASE_CLAIMING, /* it is placed, but leases that are ending are still on its nodes */
    LEASE_GRANTED,  /* also once it has expired */
    LEASE_ENDING    /* it keeps its resources until the caller stops its ranks and removes it */
};

/* The caller may read all fields, and write only `data`. */
struct lease {
    struct lease *prev, *next; /* oldest first */
    char id[LEASE_ID_SIZE];
    struct bundle_list request;
    enum lease_state state;
    int64_t ttl;                 /* or NEVER */
    int64_t expires;             /* NEVER until it is granted */
    bool *excluded;              /* for each node; or NULL */
    struct bundle_alloc *allocs; /* for each bundle; NULL while it waits */
    struct error why;            /* what it waits for, or why it ends */
    bool tried;                  /* it did not fit, and nothing has been freed since */
    void *data;

    struct lease_queue *queue;
    uint64_t serial;
    struct lease *prev_pending, *next_pending;
    struct lease *prev_changed, *next_changed;
};

/* Copies `total`. NULL if memory ran out. */
struct lease_table *lease_table_create(const struct offers *total);
void lease_table_destroy(struct lease_table *table);

const struct offers *lease_table_total(const struct lease_table *table);
struct lease *lease_table_leases(const struct lease_table *table);
struct lease *lease_table_find(const struct lease_table *table, const char *id);

/* The leases that are not GRANTED, oldest first, linked by `next_pending`. */
struct lease *lease_table_pending(const struct lease_table *table);

/* Returns, once each, the leases whose state, resources or expiry have changed, or that were passed
 * to lease_set_changed; then NULL. */
struct lease *lease_table_next_changed(struct lease_table *table);
void lease_set_changed(struct lease *lease);

#define LEASE_NEVER_FITS "the job can never hold these bundles"

/* Adds a waiting lease, which takes over `request` and copies `excluded`. A request that the pool
 * could not hold even if it were empty is refused with LEASE_NEVER_FITS, and changes nothing. */
struct lease *lease_table_request(struct lease_table *table, const char *id,
                                  struct bundle_list *request, int64_t ttl, const bool *excluded,
                                  struct error *error);

/* Adds a lease that an earlier controller had placed: as GRANTED if it has an expiry, else as
 * CLAIMING. Takes over `request` and `allocs`, unless it fails because the pool lacks them. */
struct lease *lease_table_restore(struct lease_table *table, const char *id,
                                  struct bundle_list *request, struct bundle_alloc *allocs,
                                  int64_t ttl, int64_t expires, struct error *error);

/* Replaces the nodes that a lease must not use. If it is on one of them it waits again, at its old
 * position in the queue. Fails like lease_table_request. */
int lease_table_exclude(struct lease_table *table, struct lease *lease, const bool *excluded,
                        struct error *error);

/* Places the waiting leases that fit, oldest first, and ends the expired leases whose resources
 * they need. Returns true if the search budget ran out before all were tried: call it again
 * soon. */
bool lease_table_schedule(struct lease_table *table, int64_t now);

/* Moves the expiry of a granted lease to `ttl` from now. */
void lease_renew(struct lease *lease, int64_t ttl, int64_t now);

/* Makes a lease ENDING, unless it is already. */
void lease_end(struct lease *lease, const char *why);

/* Frees a lease, in any state, and its resources. */
void lease_table_remove(struct lease_table *table, struct lease *lease, int64_t now);

/* Replaces `offers` by the total minus the unexpired leases. Returns -1 if memory ran out. */
int lease_table_offers(struct lease_table *table, int64_t now, struct offers *offers);

/* When the next lease expires, so that the table must be scheduled again; or NEVER. */
int64_t lease_table_next_expiry(const struct lease_table *table);

/* Nothing is granted or offered until this is called with NULL. Waiting leases show `why`. */
void lease_table_pause(struct lease_table *table, const char *why);

/* For each node, until when it is or was leased: 0 if never, and NEVER if there is no expiry. All
 * nodes count as NEVER while a lease waits. */
void lease_table_busy_until(const struct lease_table *table, int64_t *until);

/* Removes a node from the pool. The leases on it end, and so do waiting leases that can no longer
 * fit. A lease without a ttl is left for its launcher to move. */
void lease_table_close_node(struct lease_table *table, uint32_t node, const char *why);

/* Ends all leases. From now on the pool offers and grants nothing. */
void lease_table_stop(struct lease_table *table, const char *why);
