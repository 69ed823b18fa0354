/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The pool's entry points: the service's hooks, and the handlers of plugin/proto/pool.def. */
#include <stdlib.h>
#include <string.h>

#include "common/os/clock.h"
#include "common/pool/offers_json.h"
#include "common/text/sanitize.h"
#include "common/wire/field.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/pool/alloc_sync.h"
#include "plugin/controller/pool/idle.h"
#include "plugin/controller/pool/schedule.h"
#include "plugin/controller/pool/store.h"
#include "plugin/controller/pool/unknown_steps.h"

/* A lease's id is the end of the token that it was requested with. */
#define ID_LENGTH 12

#define OPTIONS_DOCUMENT "options"

static bool is_token(const char *text)
{
    return strlen(text) == MESH_TOKEN_SIZE - 1 && !text[strspn(text, "0123456789abcdef")];
}

static const char *id_of(const char *token)
{
    return token + MESH_TOKEN_SIZE - 1 - ID_LENGTH;
}

static int read_user(struct lease_user *user, const char *token, const char *name,
                     struct error *error)
{
    if (!is_token(token))
        return error_set(error, "the request has no token of %d hex digits", MESH_TOKEN_SIZE - 1);
    memcpy(user->token, token, MESH_TOKEN_SIZE);
    sanitize_string(user->name, sizeof(user->name), name ? name : "");
    return 0;
}

/* Leaves `ttl` unchanged if the field is absent. */
static int read_ttl(struct maybe_number field, int64_t *ttl, struct error *error)
{
    if (field.given && (field.value < MILLISECOND || field.value > DURATION_MAX))
        return error_set(error, "a lease's ttl must be from 1ms to 3650d");
    *ttl = field.given ? field.value : *ttl;
    return 0;
}

/* A new flag for each node of the pool, or NULL if `names` has none of them. These are Slurm's own
 * names, which may hold characters that hostnames_check refuses in a user's list. */
static bool *find_excluded(const struct pool *pool, const char *names)
{
    const struct offers *total = lease_table_total(pool->table);
    char *copy = names ? must(strdup(names)) : NULL;
    bool *excluded = NULL;

    for (char *rest = copy; rest;) {
        int n = offers_find(total, strsep(&rest, ","));

        if (n >= 0 && !excluded)
            excluded = must(calloc(total->count, sizeof(*excluded)));
        if (n >= 0)
            excluded[n] = true;
    }
    free(copy);
    return excluded;
}

/* Fails for a lease that is ending, as for one that is gone. */
static struct lease *find_live(const struct pool *pool, const char *id, struct error *error)
{
    struct lease *lease = lease_table_find(pool->table, id);
    const char *why = lease ? lease->why.text : store_end_reason(pool->store, id);

    if (lease && lease->state != LEASE_ENDING)
        return lease;
    if (why)
        error_set(error, "%s: acquire a new one", why);
    else
        error_set(error, "job %s has no lease %s: see `smesh lease list`",
                  pool->controller->job.label, SANITIZED(id, 48));
    return NULL;
}

static json_t *reply_when_stored(struct pool *pool, struct peer *peer, json_t *reply)
{
    store_hold(pool->store, peer, reply, peer_reply);
    store_flush(pool->store);
    return REPLY_LATER;
}

/* Schedules, and replies with the lease as the user with `token` sees it. If that user would have
 * to wait and `may_wait` is false, it is removed. */
static json_t *reply_to_user(struct pool *pool, struct peer *peer, const char *id,
                             const char *token, bool may_wait, struct error *error)
{
    pool_schedule(pool);

    struct lease *lease = lease_table_find(pool->table, id);
    struct lease_user *user = lease_user_find(pool, token);

    if (!lease) {
        find_live(pool, id, error);
        return NULL;
    }

    json_t *reply = MESSAGE_PACK(lease_reply, .lease = pool_pack_lease(pool, lease, user, true));

    if (user)
        user->waiting = lease_user_must_wait(user);
    if (user && user->waiting && !may_wait && lease->state != LEASE_CLAIMING) {
        user->done = true;
        pool_schedule(pool);
    }
    return reply_when_stored(pool, peer, reply);
}

static struct lease *find_or_add_lease(struct pool *pool, const struct msg_lease_acquire *acquire,
                                       struct error *error)
{
    const char *id = id_of(acquire->token);
    struct lease *lease = lease_table_find(pool->table, id);
    struct bundle_list bundles = {0};
    int64_t ttl = NEVER;

    if (read_ttl(acquire->ttl, &ttl, error) < 0 ||
        (acquire->strategy && strategy_parse(acquire->strategy, &bundles.strategy, error) < 0) ||
        bundle_list_parse(&bundles, acquire->bundles, error) < 0)
        return NULL;

    bool *excluded = find_excluded(pool, acquire->exclude);

    if (lease && !bundle_list_equal(&lease->request, &bundles)) {
        error_set(error, "lease %s was asked for with other bundles", id);
        lease = NULL;
    } else if (lease) {
        lease = lease_table_exclude(pool->table, lease, excluded, error) < 0 ? NULL : lease;
    } else {
        lease = lease_table_request(pool->table, id, &bundles, ttl, excluded, error);
        if (lease)
            lease->data = must(calloc(1, sizeof(struct lease_data)));
    }
    free(excluded);
    bundle_list_clear(&bundles);
    return lease;
}

/* Adds a user, or reconnects the one that has its token. */
static int attach_user(struct pool *pool, const struct lease_user *fields, struct error *error)
{
    struct lease_user *user = lease_user_find(pool, fields->token);

    if (!user)
        user = lease_user_add(pool, fields);
    if (user->lease != fields->lease)
        return error_set(error, "this step has lease %s already", user->lease->id);
    user->peer = fields->peer;
    user->deadline = 0;
    return 0;
}

static json_t *on_acquire(struct controller *controller, struct peer *peer,
                          const union message *message, struct error *error)
{
    const struct msg_lease_acquire *acquire = &message->lease_acquire;
    struct pool *pool = controller->pool;
    struct lease_user user = {.peer = peer};

    if (alloc_sync_defer(pool->sync, peer, message, on_acquire))
        return REPLY_LATER;
    if (read_user(&user, acquire->token, acquire->name, error) < 0)
        return NULL;
    pool_schedule(pool); /* to free the resources of a mesh that has just closed */
    user.lease = find_or_add_lease(pool, acquire, error);
    if (!user.lease)
        return NULL;
    user.kind = user.lease->ttl == NEVER ? USER_OWNER : USER_REQUESTER;
    if (attach_user(pool, &user, error) < 0) {
        lease_end(user.lease, error->text);
        pool_schedule(pool);
        return NULL;
    }
    return reply_to_user(pool, peer, id_of(user.token), user.token,
                         !acquire->wait.given || acquire->wait.value, error);
}

static json_t *on_use(struct controller *controller, struct peer *peer,
                      const union message *message, struct error *error)
{
    const struct msg_lease_use *use = &message->lease_use;
    struct pool *pool = controller->pool;
    struct lease_user user = {.kind = USER_BORROWER, .peer = peer};

    if (alloc_sync_defer(pool->sync, peer, message, on_use))
        return REPLY_LATER;
    if (read_user(&user, use->token, use->name, error) < 0 ||
        !(user.lease = find_live(pool, use->id, error)))
        return NULL;
    if (user.lease->ttl == NEVER) {
        error_set(error, "lease %s belongs to a step: get one with `smesh lease acquire`", use->id);
        return NULL;
    }
    if (attach_user(pool, &user, error) < 0)
        return NULL;
    return reply_to_user(pool, peer, use->id, user.token, true, error);
}

static json_t *on_renew(struct controller *controller, struct peer *peer,
                        const union message *message, struct error *error)
{
    struct pool *pool = controller->pool;

    if (alloc_sync_defer(pool->sync, peer, message, on_renew))
        return REPLY_LATER;

    struct lease *lease = find_live(pool, message->lease_renew.id, error);
    int64_t ttl = lease ? lease->ttl : 0;

    if (!lease || read_ttl(message->lease_renew.ttl, &ttl, error) < 0)
        return NULL;
    if (lease->state != LEASE_GRANTED) {
        error_set(error, "lease %s is not granted yet: %s", lease->id, lease->why.text);
        return NULL;
    }
    if (lease->ttl != NEVER)
        lease_renew(lease, ttl, clock_steady());

    json_t *reply = MESSAGE_PACK(lease_reply, .lease = pool_pack_lease(pool, lease, NULL, false));

    pool_schedule(pool);
    return reply_when_stored(pool, peer, reply);
}

static json_t *on_release(struct controller *controller, struct peer *peer,
                          const union message *message, struct error *error)
{
    struct pool *pool = controller->pool;

    if (alloc_sync_defer(pool->sync, peer, message, on_release))
        return REPLY_LATER;

    const char *id = message->lease_release.id;
    const char *token = message->lease_release.token;
    struct lease *lease = id ? lease_table_find(pool->table, id) : NULL;
    struct lease_user *user = token ? lease_user_find(pool, token) : NULL;
    struct error why;

    /* The lease may have been granted while its requester was giving up. */
    if (!lease && !user && token && is_token(token))
        lease = lease_table_find(pool->table, id_of(token));

    bool known = lease || user || (id && store_end_reason(pool->store, id));

    if (lease) {
        error_set(&why, "lease %s was released", lease->id);
        lease_end(lease, why.text);
    }
    if (user)
        user->done = true;
    pool_schedule(pool);
    return reply_when_stored(pool, peer, MESSAGE_PACK(lease_released, .known = known));
}

/* It is never deferred, since `smesh stop` must not make a job load its pool. */
static json_t *on_cancel_waiting(struct controller *controller, struct peer *peer,
                                 const union message *message, struct error *error)
{
    const struct msg_lease_cancel_waiting *cancel = &message->lease_cancel_waiting;
    bool named = cancel->name && *cancel->name;
    bool is_live = named && mesh_find(controller, cancel->name);
    json_t *stopped = json_array();

    for (struct lease_user *user = controller->pool->users; user && !is_live; user = user->next) {
        if (user->kind == USER_REQUESTER || !user->waiting || user->done ||
            (named && strcmp(cancel->name, user->name) != 0) ||
            mesh_find_token(controller, user->token))
            continue;
        if (cancel->ranks && *cancel->ranks) {
            error_set(error, "mesh %s waits for its lease, and has no ranks yet: leave out --ranks",
                      user->name);
            json_decref(stopped);
            return NULL;
        }
        error_set(&user->cancelled, "stopped while it waited for its lease: %s",
                  SANITIZED(cancel->reason, 256));
        json_array_append_new(stopped, json_string(user->name));
    }
    pool_schedule(controller->pool);
    return MESSAGE_PACK(stopped, .stopped = stopped);
}

static void show_units(const struct pool *pool, const struct lease *lease, json_t *json)
{
    struct text spec = {0};

    bundle_list_describe(&lease->request, &lease_table_total(pool->table)->resources, &spec);
    json_object_set_new(json, "bundles", json_string(text_string(&spec)));
    text_clear(&spec);
}

static json_t *on_list(struct controller *controller, struct peer *peer,
                       const union message *message, struct error *error)
{
    const char *id = message->lease_list.id ? message->lease_list.id : "";
    struct pool *pool = controller->pool;

    if (alloc_sync_defer(pool->sync, peer, message, on_list))
        return REPLY_LATER;
    pool_schedule(pool);
    if (*id && !find_live(pool, id, error))
        return NULL;

    json_t *leases = json_array();

    for (const struct lease *lease = lease_table_leases(pool->table); lease; lease = lease->next) {
        if (*id && strcmp(lease->id, id) != 0)
            continue;

        json_t *json = pool_pack_lease(pool, lease, NULL, *id);

        if (message->lease_list.units)
            show_units(pool, lease, json);
        json_array_append_new(leases, json);
    }
    return MESSAGE_PACK(leases, .leases = leases);
}

static json_t *on_offers(struct controller *controller, struct peer *peer,
                         const union message *message, struct error *error)
{
    struct pool *pool = controller->pool;
    struct offers offers = {0};

    if (alloc_sync_defer(pool->sync, peer, message, on_offers))
        return REPLY_LATER;
    if (message->offers.total)
        return offers_to_json(lease_table_total(pool->table));
    pool_schedule(pool);
    if (lease_table_offers(pool->table, clock_steady(), &offers) < 0) {
        error_errno(error, "cannot list the offers");
        return NULL;
    }

    json_t *reply = offers_to_json(&offers);

    offers_clear(&offers);
    return reply;
}

static json_t *on_step_started(struct controller *controller, struct peer *peer,
                               const union message *message, struct error *error)
{
    struct pool *pool = controller->pool;
    const char *node;
    json_t *ranks;

    if (alloc_sync_defer(pool->sync, peer, message, on_step_started))
        return REPLY_LATER;
    json_object_foreach(message->step_started.nodes, node, ranks) {
        if (pool->idle)
            idle_mark_busy(pool->idle, (uint32_t)message->step_started.step, node);
    }
    return json_object();
}

static void on_timer(evutil_socket_t fd, short what, void *pool)
{
    pool_schedule(pool);
}

/* Loads the job's own options from the last controller's record, and stores them for the next,
 * which may be started from outside the job and so without them. */
static void persist_job_options(struct controller *controller)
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
    struct pool *pool = controller->pool = must(calloc(1, sizeof(*pool)));

    pool->controller = controller;
    pool->timer = must(evtimer_new(controller->base, on_timer, pool));
    pool->soon = must(evtimer_new(controller->base, on_timer, pool));
    pool->unknown_steps = unknown_steps_create(pool);
    pool->sync = alloc_sync_create(pool);
    pool->store = store_create(pool);
    persist_job_options(controller);
    if (settings_number(&controller->settings, SETTING_IDLE) > 0)
        pool->idle = idle_create(pool);
    if (store_has_recovered(pool->store))
        alloc_sync_refresh(pool->sync);
    return 0;
}

static void stop(struct controller *controller)
{
    if (controller->pool->table)
        lease_table_stop(controller->pool->table, "the job has ended");
    pool_schedule(controller->pool);
}

static void attempt_changed(struct mesh *mesh)
{
    struct pool *pool = mesh->controller->pool;

    for (uint32_t n = 0; pool->idle && n < mesh->node_count; n++)
        idle_mark_busy(pool->idle, mesh->step, mesh->nodes[n].name);
    pool_schedule_soon(pool);
}

static void mesh_closed(struct mesh *mesh)
{
    struct lease_user *user = lease_user_find(mesh->controller->pool, mesh->token);

    if (user) {
        user->done = true;
        pool_schedule_soon(mesh->controller->pool);
    }
}

static void peer_gone(struct controller *controller, struct peer *peer)
{
    struct pool *pool = controller->pool;

    alloc_sync_peer_gone(pool->sync, peer);
    store_peer_gone(pool->store, peer);
    for (struct lease_user *user = pool->users; user; user = user->next) {
        if (user->peer == peer) {
            user->peer = NULL;
            user->done |= user->waiting;
            pool_schedule_soon(pool);
        }
    }
}

const struct service pool_service = {
    .requests = (const struct request_handler[]){{&msg_lease_acquire, on_acquire},
                                                 {&msg_lease_use, on_use},
                                                 {&msg_lease_renew, on_renew},
                                                 {&msg_lease_release, on_release},
                                                 {&msg_lease_cancel_waiting, on_cancel_waiting},
                                                 {&msg_lease_list, on_list},
                                                 {&msg_offers, on_offers},
                                                 {&msg_step_started, on_step_started},
                                                 {0}},
    .start = start,
    .stop = stop,
    .peer_gone = peer_gone,
    .attempt_admit = unknown_steps_admit,
    .attempt_began = attempt_changed,
    .attempt_ended = attempt_changed,
    .mesh_closed = mesh_closed,
};
