/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/controller/pool/pool.h"

/* Schedules the lease table, and acts on the result: aborts the meshes on leases that end, notifies
 * the users whose wait is over, and stores the changes. Call it after any change to the pool. */
void pool_schedule(struct pool *pool);

/* A `lease` of pool.def, as `user` sees it. `user` may be NULL. */
json_t *pool_pack_lease(const struct pool *pool, const struct lease *lease,
                        const struct lease_user *user, bool with_placement);
