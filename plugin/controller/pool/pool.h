/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/pool/lease_table.h"
#include "plugin/controller/mesh.h"

/* The job's pool, a service of the controller. The rules are in common/pool; this directory ties
 * them to Slurm, meshes and clients. Each file calls only those after it in this list:
 *
 *   service.c        the hooks, and the handlers of plugin/proto/pool.def
 *   idle.c           --mesh-idle
 *   alloc_sync.c     loads the job's allocation from Slurm, and defers requests meanwhile
 *   schedule.c       grants and ends leases, and notifies their users
 *   unknown_steps.c  pauses the pool while a step runs on a lease whose record was lost
 *   store.c          writes the leases to the record, and holds replies until that is done
 *   lease_user.c     the list of the clients that wait for a lease or use one */
struct pool {
    struct controller *controller;
    struct lease_table *table; /* NULL until the pool is first needed */
    struct lease_user *users;  /* oldest first */
    struct event *timer;
    struct event *soon; /* separate, since arming a timer cancels its activation */
    struct alloc_sync *sync;
    struct store *store;
    struct unknown_steps *unknown_steps;
    struct idle *idle; /* NULL without --mesh-idle */
};

/* Has the event loop call pool_schedule. */
static inline void pool_schedule_soon(struct pool *pool)
{
    if (pool->table)
        event_active(pool->soon, EV_TIMEOUT, 0);
}

/* A client, or the mesh with its token, that waits for a lease or runs on one. */
struct lease_user {
    struct lease_user *prev, *next;
    enum {
        USER_REQUESTER, /* it waits for a standalone lease, and is removed once that is granted */
        USER_OWNER,     /* the lease belongs to its mesh, and ends with that */
        USER_BORROWER   /* its mesh runs on a standalone lease, or waits for its turn */
    } kind;
    char token[MESH_TOKEN_SIZE];
    char name[MESH_NAME_SIZE]; /* that its mesh will have, or "" */
    struct lease *lease;
    struct peer *peer;      /* or NULL */
    int64_t deadline;       /* after a takeover, for its peer or mesh to come back; else 0 */
    bool waiting;           /* it expects a `lease_update` */
    bool done;              /* pool_schedule will remove it */
    struct error cancelled; /* why `smesh stop` has ended its wait, or "" */
};

/* What each lease's `data` points to. */
struct lease_data {
    struct lease_user *current; /* the user whose mesh may run on it, or NULL */
    bool stored;                /* it is in the pool's log */
};

#define LEASE_USER_GONE "whoever asked for it has gone"

/* Appends a copy of `fields`. */
struct lease_user *lease_user_add(struct pool *pool, const struct lease_user *fields);
void lease_user_remove(struct pool *pool, struct lease_user *user);

/* NULL if there is no such user, or if it is done. */
struct lease_user *lease_user_find(const struct pool *pool, const char *token);

bool lease_user_must_wait(const struct lease_user *user);
