/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "common/wire/field.h"
#include "plugin/controller/stop.h"
#include "plugin/pool/leasing.h"

#define EXIT_EVICTED 1

struct claim *claim_add(struct leasing *leasing, const struct claim *model, struct error *error)
{
    struct claim *claim = malloc(sizeof(*claim));

    if (!claim) {
        error_errno(error, "cannot hold the request");
        return NULL;
    }
    *claim = *model;
    DL_APPEND(leasing->claims, claim);
    return claim;
}

struct claim *claim_find(const struct leasing *leasing, const char *token)
{
    struct claim *claim = leasing->claims;

    while (claim && (claim->over || strcmp(claim->token, token) != 0))
        claim = claim->next;
    return claim;
}

struct mesh *claim_mesh(const struct leasing *leasing, const struct claim *claim)
{
    struct mesh *mesh = leasing->controller->meshes;

    while (mesh && strcmp(mesh->token, claim->token) != 0)
        mesh = mesh->next;
    return mesh;
}

void claim_remove(struct leasing *leasing, struct claim *claim)
{
    struct tenure *tenure = claim->lease->owner;

    if (tenure->tenant == claim) {
        tenure->tenant = NULL;
        leasing->unsaved = true;
    }
    DL_DELETE(leasing->claims, claim);
    free(claim);
}

int64_t claims_review(struct leasing *leasing, int64_t now)
{
    struct claim *claim, *next;
    int64_t again = NEVER;

    DL_FOREACH_SAFE(leasing->claims, claim, next) {
        struct lease *lease = claim->lease;
        bool unattended = !claim->peer && !claim_mesh(leasing, claim);

        if (unattended && claim->patience > now)
            again = MIN(again, claim->patience);
        if (!claim->over && (!unattended || claim->patience > now))
            continue;
        if (claim->kind != CLAIM_VISITS)
            ledger_end(lease, "whoever asked for it has gone");
        claim_remove(leasing, claim);
    }
    DL_FOREACH(leasing->claims, claim) {
        struct tenure *tenure = claim->lease->owner;

        if (claim->kind != CLAIM_ASKS && !tenure->tenant && claim->lease->state != LEASE_ENDING) {
            tenure->tenant = claim;
            leasing->unsaved = true;
        }
    }
    return again;
}

/* A launcher that has been given the lease may be about to start ranks, and so may one whose
 * attempt has failed. Only an abort of ours rules that out. */
bool claim_evict(struct leasing *leasing, struct claim *claim)
{
    struct mesh *mesh = claim_mesh(leasing, claim);

    if (claim->waits)
        return true;
    if (mesh && mesh->size > 0 && !mesh->ended)
        stop_abort(mesh, "pool", claim->lease->why.text, EXIT_EVICTED);
    return claim->over || (mesh && mesh->ended && field_is(mesh->abort, "by", "pool"));
}
