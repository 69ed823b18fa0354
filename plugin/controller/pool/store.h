/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/peer.h"
#include "plugin/controller/pool/pool.h"

/* Stores the leases that hold resources, for the next controller. They go to both the job's record
 * and the local record, and either is enough. Waiting leases are left out, since their clients
 * repeat their requests. */
struct store;

/* Reads what an earlier controller stored. */
struct store *store_create(struct pool *pool);

/* Whether it found anything that store_restore has yet to put into the new lease table. */
bool store_has_recovered(const struct store *store);
void store_restore(struct store *store);

/* Whether that came from the local record, which has every lease that a client was told of. */
bool store_recovered_all(const struct store *store);

/* Writes what has changed. The amortized cost does not grow with the number of leases. */
void store_save(struct store *store);

/* Call it before a lease leaves the table. Unless `why` is NULL, store_end_reason returns it for as
 * long as the lease is among the last that ended. For other ids that returns NULL. */
void store_remove(struct store *store, const struct lease *lease, const char *why);
const char *store_end_reason(const struct store *store, const char *id);

/* No client is told of a lease that the next controller would not find. So this queues `message`,
 * whose reference it takes, and store_flush sends it in order once all that has been saved is
 * written. `send` is peer_reply or peer_send. If neither record could be written, a reply becomes
 * an error and any other message is dropped. */
void store_hold(struct store *store, struct peer *peer, json_t *message,
                void (*send)(struct peer *peer, json_t *message));
void store_flush(struct store *store);

void store_peer_gone(struct store *store, const struct peer *peer);
