/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "common/text/sanitize.h"
#include "common/wire/field.h"
#include "plugin/controller/attempt.h"
#include "plugin/controller/pool/leasing.h"
#include "plugin/controller/pool/strays.h"

#define EXIT_EVICTED 1

struct claim *claim_add(struct leasing *leasing, const struct claim *model)
{
    struct claim *claim = must(malloc(sizeof(*claim)));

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

void claim_remove(struct leasing *leasing, struct claim *claim)
{
    struct tenancy *tenancy = claim->lease->owner;

    if (tenancy->tenant == claim) {
        tenancy->tenant = NULL;
        ledger_note_change(claim->lease);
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
        bool unattended = !claim->peer && !mesh_find_token(leasing->controller, claim->token);

        if (unattended && claim->timeout > now)
            again = MIN(again, claim->timeout);
        if (!claim->over && (!unattended || claim->timeout > now))
            continue;
        /* Its step may run all the same, with no mesh or one that has not come back. */
        if (claim->timeout && !claim->over)
            strays_look(leasing->strays);
        if (claim->kind != CLAIM_VISITS)
            ledger_end(lease, "whoever asked for it has gone");
        claim_remove(leasing, claim);
    }
    DL_FOREACH(leasing->claims, claim) {
        struct tenancy *tenancy = claim->lease->owner;

        if (claim->kind != CLAIM_ASKS && !tenancy->tenant && claim->lease->state != LEASE_ENDING) {
            tenancy->tenant = claim;
            ledger_note_change(claim->lease);
        }
    }
    return again;
}

json_t *claims_dismiss(struct controller *controller, struct peer *peer, const json_t *request,
                       struct error *error)
{
    const char *name = field_text(request, "name");
    bool is_live = *name && mesh_find(controller, name);
    json_t *stopped = json_array();

    for (struct claim *claim = controller->leasing->claims; claim; claim = claim->next) {
        if (is_live || claim->kind == CLAIM_ASKS || !claim->waits || claim->over ||
            (*name && strcmp(name, claim->name) != 0) || mesh_find_token(controller, claim->token))
            continue;
        if (*field_text(request, "ranks")) {
            error_set(error, "mesh %s waits for its lease, and has no ranks yet: leave out --ranks",
                      claim->name);
            json_decref(stopped);
            return NULL;
        }
        error_set(&claim->dismissal, "stopped while it waited for its lease: %s",
                  SANITIZED(field_text(request, "reason"), 256));
        json_array_append_new(stopped, json_string(claim->name));
    }
    leasing_settle(controller->leasing);
    return json_pack("{so}", "stopped", stopped);
}

/* A launcher that has been given the lease may be about to start ranks, and so may one whose
 * attempt has failed. Only an abort of ours rules that out. */
bool claim_evict(struct leasing *leasing, struct claim *claim)
{
    struct mesh *mesh = mesh_find_token(leasing->controller, claim->token);

    if (claim->waits)
        return true;
    if (mesh && !mesh->ended)
        attempt_abort(mesh, ABORT_BY_POOL, claim->lease->why.text, EXIT_EVICTED);
    return claim->over || (mesh && mesh->ended && mesh->abort.by == ABORT_BY_POOL);
}
