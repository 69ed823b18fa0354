/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/pool/pool.h"

/* Keeps the lease table in sync with the job's allocation. Requests are deferred while the two may
 * differ: until the allocation has first been loaded, and while nodes are being given back. */
struct alloc_sync;

struct alloc_sync *alloc_sync_create(struct pool *pool);

/* Loads the allocation from Slurm in the background, unless that was done recently. */
void alloc_sync_refresh(struct alloc_sync *sync);

typedef json_t *pool_handler(struct controller *controller, struct peer *peer,
                             const union message *message, struct error *error);

/* Returns false if the table can be used now. Otherwise it keeps the request, and later answers it
 * with `handle`, or with the error from loading the allocation. */
bool alloc_sync_defer(struct alloc_sync *sync, struct peer *peer, const union message *message,
                      pool_handler *handle);

/* Requests are deferred between these two calls. */
void alloc_sync_block(struct alloc_sync *sync);
void alloc_sync_unblock(struct alloc_sync *sync);

void alloc_sync_peer_gone(struct alloc_sync *sync, const struct peer *peer);
