/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/os/clock.h"
#include "common/pool/offers_json.h"
#include "common/text/sanitize.h"
#include "common/wire/field.h"
#include "plugin/controller/pool/idle.h"
#include "plugin/controller/pool/leasing.h"
#include "plugin/controller/pool/outbox.h"
#include "plugin/proto/pool.h"

/* A lease's id is the end of the token that it was asked for with. */
#define ID_LENGTH 12

static int read_token(const json_t *request, char token[MESH_TOKEN_SIZE], struct error *error)
{
    const char *text = field_text(request, "token");

    if (strlen(text) != MESH_TOKEN_SIZE - 1 || text[strspn(text, "0123456789abcdef")])
        return error_set(error, "the request has no token of %d hex digits", MESH_TOKEN_SIZE - 1);
    memcpy(token, text, MESH_TOKEN_SIZE);
    return 0;
}

static int read_claim(const json_t *request, struct claim *claim, struct error *error)
{
    sanitize_string(claim->name, sizeof(claim->name), field_text(request, "name"));
    return read_token(request, claim->token, error);
}

static const char *id_of(const char *token)
{
    return token + MESH_TOKEN_SIZE - 1 - ID_LENGTH;
}

static int read_ttl(const json_t *request, int64_t *ttl, struct error *error)
{
    const json_t *value = json_object_get(request, "ttl");

    if (!value || json_is_null(value))
        return 0;
    if (json_number_value(value) < 0.001 || json_number_value(value) * SECOND > DURATION_MAX)
        return error_set(error, "a lease's ttl must be from 1ms to 3650d");
    *ttl = field_seconds(request, "ttl");
    return 0;
}

/* NULL if no node of the pool is named. */
static bool *read_keep_off(const struct leasing *leasing, const json_t *request)
{
    const struct offers *total = ledger_total(leasing->ledger);
    bool *keep_off = NULL;

    for (const char *name = field_text(request, "keep_off"); *name; name += *name == ',') {
        char node[NODE_NAME_SIZE];
        size_t length = strcspn(name, ",");

        snprintf(node, sizeof(node), "%.*s", (int)length, name);
        name += length;

        int n = offers_find(total, node);

        if (n >= 0 && (keep_off || (keep_off = calloc(total->count, sizeof(*keep_off)))))
            keep_off[n] = true;
    }
    return keep_off;
}

static struct lease *find_live(const struct leasing *leasing, const char *id, struct error *error)
{
    struct lease *lease = ledger_find(leasing->ledger, id);
    const char *why = lease ? lease->why.text : field_text(leasing->ended, id);

    if (lease && lease->state != LEASE_ENDING)
        return lease;
    if (*why)
        error_set(error, "%s: acquire a new one", why);
    else
        error_set(error, "job %s has no lease %s: see `smesh lease list`",
                  leasing->controller->job.label, SANITIZED(id, 48));
    return NULL;
}

static json_t *reply_when_stored(struct leasing *leasing, struct peer *peer, json_t *reply)
{
    outbox_reply(leasing->outbox, peer, reply);
    outbox_flush(leasing->outbox);
    return REPLY_LATER;
}

/* Settles, and answers with the lease as the sender of `token` sees it. If the sender would have to
 * wait and will not, its claim is dropped. */
static json_t *reply_to_claim(struct leasing *leasing, struct peer *peer, const char *id,
                              const char *token, bool patient, struct error *error)
{
    leasing_settle(leasing);

    struct lease *lease = ledger_find(leasing->ledger, id);
    struct claim *claim = claim_find(leasing, token);

    if (!lease) {
        find_live(leasing, id, error);
        return NULL;
    }

    json_t *view = leasing_view(leasing, lease, claim, true);

    if (claim)
        claim->waits = field_is(view, "state", "waiting");
    if (claim && claim->waits && !patient && lease->state != LEASE_CLAIMING) {
        claim->over = true;
        leasing_settle(leasing);
    }
    return reply_when_stored(leasing, peer, json_pack("{so}", "lease", view));
}

static struct lease *ask(struct leasing *leasing, const char *id, const json_t *request,
                         const bool *keep_off, struct error *error)
{
    const char *strategy = field_text(request, "strategy");
    struct lease *lease = ledger_find(leasing->ledger, id);
    struct request bundles = {0};
    int64_t ttl = NEVER;

    if (read_ttl(request, &ttl, error) < 0 ||
        (*strategy && strategy_parse(strategy, &bundles.strategy, error) < 0) ||
        request_parse(&bundles, field_text(request, "bundles"), error) < 0)
        return NULL;
    if (lease && !request_equal(&lease->request, &bundles)) {
        error_set(error, "lease %s was asked for with other bundles", id);
        lease = NULL;
    } else if (lease) {
        lease = ledger_move(leasing->ledger, lease, keep_off, error) < 0 ? NULL : lease;
    } else {
        lease = ledger_ask(leasing->ledger, id, &bundles, ttl, keep_off, error);
        if (lease)
            lease->owner = must(calloc(1, sizeof(struct tenancy)));
    }
    request_clear(&bundles);
    return lease;
}

static struct claim *stake(struct leasing *leasing, const struct claim *model, struct error *error)
{
    struct claim *claim = claim_find(leasing, model->token);

    if (!claim)
        return claim_add(leasing, model);
    if (claim->lease != model->lease) {
        error_set(error, "this step has lease %s already", claim->lease->id);
        return NULL;
    }
    claim->peer = model->peer;
    claim->timeout = 0;
    return claim;
}

static json_t *acquire(struct controller *controller, struct peer *peer, const json_t *request,
                       struct error *error)
{
    struct leasing *leasing = controller->leasing;
    struct claim model = {.peer = peer};

    if (read_claim(request, &model, error) < 0)
        return NULL;

    /* What a mesh that has just closed held must be free before this is judged. */
    leasing_settle(leasing);

    bool *keep_off = read_keep_off(leasing, request);
    struct lease *lease = model.lease = ask(leasing, id_of(model.token), request, keep_off, error);

    free(keep_off);
    if (!lease)
        return NULL;
    model.kind = lease->ttl == NEVER ? CLAIM_OWNS : CLAIM_ASKS;
    if (!stake(leasing, &model, error)) {
        ledger_end(lease, error->text);
        leasing_settle(leasing);
        return NULL;
    }
    return reply_to_claim(leasing, peer, id_of(model.token), model.token,
                          !json_is_false(json_object_get(request, "wait")), error);
}

static json_t *use(struct controller *controller, struct peer *peer, const json_t *request,
                   struct error *error)
{
    struct leasing *leasing = controller->leasing;
    const char *id = field_text(request, "id");
    struct claim model = {.kind = CLAIM_VISITS, .peer = peer};

    if (read_claim(request, &model, error) < 0 || !(model.lease = find_live(leasing, id, error)))
        return NULL;
    if (model.lease->ttl == NEVER) {
        error_set(error, "lease %s belongs to a step: get one with `smesh lease acquire`", id);
        return NULL;
    }
    if (!stake(leasing, &model, error))
        return NULL;
    return reply_to_claim(leasing, peer, id, model.token, true, error);
}

static json_t *renew(struct controller *controller, struct peer *peer, const json_t *request,
                     struct error *error)
{
    struct leasing *leasing = controller->leasing;
    struct lease *lease = find_live(leasing, field_text(request, "id"), error);
    int64_t ttl = lease ? lease->ttl : 0;

    if (!lease || read_ttl(request, &ttl, error) < 0)
        return NULL;
    if (lease->state != LEASE_GRANTED) {
        error_set(error, "lease %s is not granted yet: %s", lease->id, lease->why.text);
        return NULL;
    }
    if (lease->ttl != NEVER)
        ledger_renew(lease, ttl, clock_steady());

    json_t *reply = json_pack("{so}", "lease", leasing_view(leasing, lease, NULL, false));

    leasing_settle(leasing);
    return reply_when_stored(leasing, peer, reply);
}

static json_t *release(struct controller *controller, struct peer *peer, const json_t *request,
                       struct error *error)
{
    struct leasing *leasing = controller->leasing;
    const char *id = field_text(request, "id");
    struct lease *lease = ledger_find(leasing->ledger, id);
    struct claim *claim = claim_find(leasing, field_text(request, "token"));
    bool known = lease || claim || json_object_get(leasing->ended, id);
    char token[MESH_TOKEN_SIZE];
    struct error why;

    /* It may have been granted while its asker was giving up. */
    if (!lease && !claim && read_token(request, token, NULL) == 0)
        lease = ledger_find(leasing->ledger, id_of(token));
    if (lease) {
        error_set(&why, "lease %s was released", lease->id);
        ledger_end(lease, why.text);
    }
    if (claim)
        claim->over = true;
    leasing_settle(leasing);
    return reply_when_stored(leasing, peer, json_pack("{sb}", "known", known || lease));
}

static void add_units(const struct leasing *leasing, const struct lease *lease, json_t *view)
{
    struct text spec = {0};

    request_describe(&lease->request, &ledger_total(leasing->ledger)->resources, &spec);
    json_object_set_new(view, "bundles", json_string(text_string(&spec)));
    text_clear(&spec);
}

static json_t *list(struct controller *controller, struct peer *peer, const json_t *request,
                    struct error *error)
{
    struct leasing *leasing = controller->leasing;
    const char *id = field_text(request, "id");

    leasing_settle(leasing);
    if (*id && !find_live(leasing, id, error))
        return NULL;

    json_t *leases = json_array();

    for (const struct lease *lease = ledger_leases(leasing->ledger); lease; lease = lease->next) {
        if (*id && strcmp(lease->id, id) != 0)
            continue;

        json_t *view = leasing_view(leasing, lease, NULL, *id);

        if (field_flag(request, "units"))
            add_units(leasing, lease, view);
        json_array_append_new(leases, view);
    }
    return json_pack("{so}", "leases", leases);
}

static json_t *offers(struct controller *controller, struct peer *peer, const json_t *request,
                      struct error *error)
{
    struct leasing *leasing = controller->leasing;
    struct offers vacant = {0};

    if (field_flag(request, "total"))
        return offers_to_json(ledger_total(leasing->ledger));
    leasing_settle(leasing);
    if (ledger_offers(leasing->ledger, clock_steady(), &vacant) < 0) {
        error_errno(error, "cannot list the offers");
        return NULL;
    }

    json_t *reply = offers_to_json(&vacant);

    offers_clear(&vacant);
    return reply;
}

static json_t *touch(struct controller *controller, struct peer *peer, const json_t *request,
                     struct error *error)
{
    struct idle *idle = controller->leasing->idle;
    const char *node;
    json_t *value;

    json_object_foreach(json_object_get(request, "nodes"), node, value) {
        if (idle)
            idle_touch(idle, (uint32_t)field_number(request, "step"), node);
    }
    return json_object();
}

const struct pool_handler pool_requests[] = {
    {POOL_ACQUIRE, acquire}, {POOL_USE, use},       {POOL_RENEW, renew}, {POOL_RELEASE, release},
    {POOL_LIST, list},       {POOL_OFFERS, offers}, {POOL_TOUCH, touch}, {0},
};
