/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "common/pool/ledger.h"
#include "plugin/controller/mesh.h"

/* The job's pool, as a service of the controller. The ledger has the rules; this folder ties it to
 * Slurm, to meshes and to clients. A job that never asks for its pool pays nothing for it. */
extern const struct service leasing_service;

struct pool_handler {
    const char *type;
    json_t *(*handle)(struct controller *, struct peer *, const json_t *, struct error *);
};

/* Someone's interest in a lease. */
struct claim {
    struct claim *prev, *next;
    enum {
        CLAIM_ASKS,  /* it waits for a lease that will stand alone */
        CLAIM_OWNS,  /* the lease is its mesh's, and ends with it */
        CLAIM_VISITS /* its mesh runs on a lease that stands alone, or waits for its turn */
    } kind;
    char token[MESH_TOKEN_SIZE];
    char name[MESH_NAME_SIZE]; /* that its mesh is to have, or "" */
    struct lease *lease;
    struct peer *peer; /* or NULL */
    int64_t timeout;   /* until when it lasts with neither a peer nor a mesh */
    bool waits;        /* it is owed news */
    bool over;
    struct error dismissal; /* why the user has turned it away, or "" */
};

/* What the service keeps in each lease's `owner`. */
struct tenancy {
    struct claim *tenant; /* whose mesh may run on it */
    bool stored;          /* it is in the logbook */
};

struct leasing {
    struct controller *controller;
    struct ledger *ledger; /* NULL until the pool is first needed */
    struct claim *claims;  /* oldest first */
    json_t *ended;         /* for the last leases that ended, why */
    struct event *timer;
    struct event *soon;
    struct gate *gate;
    struct store *store;
    struct outbox *outbox;
    struct strays *strays;
    struct idle *idle; /* NULL without --mesh-idle */
};

/* leasing.c: serves the queue, and acts on what has become of each lease: now, or from the loop. */
void leasing_settle(struct leasing *leasing);
void leasing_settle_soon(struct leasing *leasing);

/* leasing.c: a LEASE of the protocol, as `claim` or, if that is NULL, anyone sees it. */
json_t *leasing_view(const struct leasing *leasing, const struct lease *lease,
                     const struct claim *claim, bool with_placement);

/* leasing.c: keeps why a lease has ended, for those who ask for it in a while. */
void leasing_remember_end(struct leasing *leasing, const char *id, const char *why);

/* claim.c */
struct claim *claim_add(struct leasing *leasing, const struct claim *model);
struct claim *claim_find(const struct leasing *leasing, const char *token);
void claim_remove(struct leasing *leasing, struct claim *claim);

/* claim.c: drops the claims that nobody stands behind, and gives each lease its tenant. Returns
 * when to look again, or NEVER. */
int64_t claims_review(struct leasing *leasing, int64_t now);

/* claim.c: the handler of POOL_DISMISS, which needs no ledger. */
json_t *claims_dismiss(struct controller *controller, struct peer *peer, const json_t *request,
                       struct error *error);

/* claim.c: has the mesh on an ending lease stopped. Returns whether its ranks are gone for good. */
bool claim_evict(struct leasing *leasing, struct claim *claim);

/* requests.c: the other handlers of protocol.h. They need the ledger. */
extern const struct pool_handler pool_requests[];
