/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/pool/leasing.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/pool/lease_json.h"
#include "common/wire/field.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/peer.h"
#include "plugin/controller/pool/gate.h"
#include "plugin/controller/pool/idle.h"
#include "plugin/controller/pool/outbox.h"
#include "plugin/controller/pool/store.h"
#include "plugin/controller/pool/strays.h"
#include "plugin/proto/pool.h"

#define ENDINGS_KEPT 32
#define OPTIONS_DOCUMENT "options"

static bool is_dismissed(const struct claim *claim)
{
    return claim && *claim->dismissal.text;
}

static bool must_wait(const struct lease *lease, const struct claim *claim)
{
    const struct tenancy *tenancy = lease->owner;

    if (is_dismissed(claim))
        return false;
    if (lease->state == LEASE_GRANTED)
        return claim && claim->kind == CLAIM_VISITS && tenancy->tenant != claim;
    return lease->state != LEASE_ENDING;
}

json_t *leasing_view(const struct leasing *leasing, const struct lease *lease,
                     const struct claim *claim, bool with_placement)
{
    const struct tenancy *tenancy = lease->owner;
    const struct mesh *mesh =
        tenancy->tenant ? mesh_find_token(leasing->controller, tenancy->tenant->token) : NULL;
    const char *name = mesh ? mesh->name : NULL;
    json_t *view = lease_view(leasing->ledger, lease, clock_steady());

    json_object_set_new(view, "mesh", name ? json_string(name) : json_null());
    if (is_dismissed(claim)) {
        json_object_set_new(view, "state", json_string("ended"));
        json_object_set_new(view, "reason", json_string(claim->dismissal.text));
    } else if (lease->state == LEASE_GRANTED && must_wait(lease, claim)) {
        json_object_set_new(view, "state", json_string("waiting"));
        json_object_set_new(view, "reason",
                            json_sprintf("%s%s runs on lease %s", name ? "mesh " : "another step",
                                         name ? name : "", lease->id));
    } else if (lease->state == LEASE_GRANTED && with_placement) {
        json_object_set_new(view, "placement", lease_placement_view(leasing->ledger, lease));
    }
    return view;
}

static void send_news(struct leasing *leasing, struct claim *claim)
{
    if (claim->waits && claim->peer)
        outbox_push(leasing->outbox, claim->peer,
                    json_pack("{ss so}", "type", POOL_NEWS, "lease",
                              leasing_view(leasing, claim->lease, claim, true)));
    claim->waits = false;
}

void leasing_remember_end(struct leasing *leasing, const char *id, const char *why)
{
    json_object_set_new(leasing->ended, id, json_string(why));
    if (json_object_size(leasing->ended) > ENDINGS_KEPT)
        json_object_del(leasing->ended, json_object_iter_key(json_object_iter(leasing->ended)));
}

static void remove_lease(struct leasing *leasing, struct lease *lease, int64_t now)
{
    bool stood_alone = lease->ttl != NEVER && lease->seats;
    struct claim *claim, *next;

    DL_FOREACH_SAFE(leasing->claims, claim, next) {
        if (claim->lease == lease) {
            send_news(leasing, claim);
            claim_remove(leasing, claim);
        }
    }
    if (stood_alone) {
        leasing_remember_end(leasing, lease->id, lease->why.text);
        journal_event(
            leasing->controller, NULL,
            json_pack("{ss ss ss}", "event", "lease", "lease", lease->id, "text", lease->why.text));
    }
    store_drop(leasing->store, lease, stood_alone ? lease->why.text : NULL);
    free(lease->owner);
    ledger_remove(leasing->ledger, lease, now);
}

/* Returns whether any lease has gone. */
static bool remove_ended(struct leasing *leasing, int64_t now)
{
    bool any = false;

    for (struct lease *lease = ledger_pending(leasing->ledger), *next; lease; lease = next) {
        const struct tenancy *tenancy = lease->owner;

        next = lease->next_pending;
        if (lease->state == LEASE_ENDING &&
            (!tenancy->tenant || claim_evict(leasing, tenancy->tenant))) {
            remove_lease(leasing, lease, now);
            any = true;
        }
    }
    return any;
}

static void end_waits(struct leasing *leasing)
{
    struct claim *claim, *next;

    DL_FOREACH_SAFE(leasing->claims, claim, next) {
        if (must_wait(claim->lease, claim))
            continue;
        send_news(leasing, claim);
        if (claim->kind == CLAIM_ASKS)
            claim_remove(leasing, claim);
    }
}

void leasing_settle(struct leasing *leasing)
{
    int64_t now = clock_steady();

    if (!leasing->ledger)
        return;

    int64_t again = claims_review(leasing, now);

    remove_ended(leasing, now);
    do {
        if (ledger_serve(leasing->ledger, now))
            again = now;
    } while (remove_ended(leasing, now));
    end_waits(leasing);
    store_save(leasing->store);
    outbox_flush(leasing->outbox);

    int64_t expiry = ledger_next_expiry(leasing->ledger);

    if (MIN(again, expiry) != NEVER)
        timer_arm(leasing->timer, MIN(again, expiry) - now);
}

void leasing_settle_soon(struct leasing *leasing)
{
    if (leasing->ledger)
        event_active(leasing->soon, EV_TIMEOUT, 0);
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    leasing_settle(arg);
}

/* Keeps the job's own options for the next controller, which may be started by a command from
 * outside the job; or takes them from the last. */
static void keep_job_options(struct controller *controller)
{
    struct settings *settings = &controller->settings;
    const json_t *stored = journal_earlier(controller, OPTIONS_DOCUMENT);
    struct text encoded = {0};

    if (stored || (stored = journal_earlier_locally(controller, OPTIONS_DOCUMENT)))
        settings_decode(settings, field_text(stored, "settings"), NULL);
    if (settings->text[SETTING_RESOURCES] || settings->text[SETTING_IDLE] ||
        settings->text[SETTING_TTL]) {
        settings_encode(settings, &encoded);
        journal_store_twice(controller, OPTIONS_DOCUMENT,
                            json_pack("{ss}", "settings", text_string(&encoded)));
    }
    text_clear(&encoded);
}

static int start(struct controller *controller, struct error *error)
{
    struct leasing *leasing = controller->leasing = must(calloc(1, sizeof(*leasing)));

    leasing->controller = controller;
    leasing->ended = must(json_object());
    leasing->timer = must(evtimer_new(controller->base, on_timer, leasing));
    leasing->soon = must(evtimer_new(controller->base, on_timer, leasing));
    leasing->outbox = outbox_create(leasing);
    leasing->strays = strays_create(leasing);
    leasing->gate = gate_create(leasing);
    leasing->store = store_create(leasing);
    keep_job_options(controller);
    if (settings_number(&controller->settings, SETTING_IDLE) > 0)
        leasing->idle = idle_create(leasing);
    if (store_has_legacy(leasing->store))
        gate_refresh(leasing->gate);
    return 0;
}

static void stop(struct controller *controller)
{
    if (controller->leasing->ledger)
        ledger_stop(controller->leasing->ledger, "the job has ended");
    leasing_settle(controller->leasing);
}

static void attempt_changed(struct mesh *mesh)
{
    struct leasing *leasing = mesh->controller->leasing;

    for (uint32_t n = 0; leasing->idle && n < mesh->node_count; n++)
        idle_touch(leasing->idle, mesh->step, mesh->nodes[n].name);
    leasing_settle_soon(leasing);
}

static void mesh_closed(struct mesh *mesh)
{
    struct leasing *leasing = mesh->controller->leasing;
    struct claim *claim = claim_find(leasing, mesh->token);

    if (claim) {
        claim->over = true;
        leasing_settle_soon(leasing);
    }
}

static void peer_gone(struct controller *controller, struct peer *peer)
{
    struct leasing *leasing = controller->leasing;

    gate_forget(leasing->gate, peer);
    outbox_forget(leasing->outbox, peer);
    for (struct claim *claim = leasing->claims; claim; claim = claim->next) {
        if (claim->peer == peer) {
            claim->peer = NULL;
            claim->over |= claim->waits;
            leasing_settle_soon(leasing);
        }
    }
}

static json_t *handle(struct controller *controller, struct peer *peer,
                      const union message *message, struct error *error)
{
    const json_t *request = peer_message(peer);
    const struct pool_handler *handler = pool_requests;

    if (field_is(request, "type", POOL_DISMISS))
        return claims_dismiss(controller, peer, request, error);
    while (!field_is(request, "type", handler->type))
        handler++;
    return gate_pass(controller->leasing->gate, handler, peer, request, error);
}

const struct service leasing_service = {
    .requests = (const struct request_handler[]){{&msg_lease_acquire, handle},
                                                 {&msg_lease_use, handle},
                                                 {&msg_lease_renew, handle},
                                                 {&msg_lease_release, handle},
                                                 {&msg_lease_cancel_waiting, handle},
                                                 {&msg_lease_list, handle},
                                                 {&msg_offers, handle},
                                                 {&msg_step_started, handle},
                                                 {0}},
    .attempt_admit = strays_admit,
    .start = start,
    .stop = stop,
    .attempt_began = attempt_changed,
    .attempt_ended = attempt_changed,
    .mesh_closed = mesh_closed,
    .peer_gone = peer_gone,
};
