/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The leases are stored in an append log: a snapshot, followed by deltas. Once the deltas are
 * larger than the snapshot, the log is restarted with a new one. Times are on the steady clock,
 * which the next controller shares, since it runs on the same host. */
#include "plugin/controller/pool/store.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include <utlist.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/pool/lease_json.h"
#include "common/wire/field.h"
#include "plugin/controller/journal.h"

#define LOG_NAME "pool"
#define END_REASONS_KEPT 32

/* This many bytes of deltas are allowed after any snapshot, however small. */
#define DELTA_BYTES_MIN (64 << 10)

/* From a failed write to the next try. */
#define REPAIR_DELAY (2 * SECOND)

/* For a launcher to find the new controller after a takeover. */
#define RECONNECT_TIMEOUT (30 * SECOND)

/* A message that waits for the record. */
struct held {
    struct held *prev, *next;
    struct peer *peer;
    json_t *message;
    void (*send)(struct peer *peer, json_t *message);
    uint64_t flush;    /* the number of the flush that it waits for */
    uint64_t position; /* of the last entry before that flush */
};

struct store {
    struct pool *pool;
    json_t *recovered;        /* from an earlier controller, or NULL */
    json_t *ended;            /* the "ended" of the next entry */
    json_t *end_reasons;      /* by id, for the last leases that ended */
    int64_t delta_bytes_left; /* before the next snapshot */
    struct event *repair;
    bool recovered_all;
    uint64_t position;   /* the number of the last entry */
    bool local_complete; /* the local log has all entries */
    uint64_t written;    /* the record has all entries up to this one */
    struct held *held;
    uint64_t flushes_begun;
    uint64_t flushes_done;
};

/* An entry that is being written to the job's record. */
struct write {
    struct store *store;
    uint64_t position;
    bool snapshot;
};

static void on_repair(evutil_socket_t fd, short what, void *arg);

static int64_t epoch_of(const json_t *entries)
{
    return field_number(json_array_get(entries, 0), "epoch");
}

/* The job's record is newer only if the last controller could not write the local one. */
struct store *store_create(struct pool *pool)
{
    struct store *store = must(malloc(sizeof(*store)));
    const json_t *recorded = journal_earlier(pool->controller, LOG_NAME);
    const json_t *local = journal_earlier_locally(pool->controller, LOG_NAME);
    bool recovered_all = json_array_size(local) > 0 && epoch_of(local) >= epoch_of(recorded);
    const json_t *entries = recovered_all ? local : recorded;

    *store = (struct store){
        .pool = pool,
        .recovered = json_array_size(entries) > 0 ? lease_log_merge(entries) : NULL,
        .ended = must(json_object()),
        .end_reasons = must(json_object()),
        .repair = must(evtimer_new(pool->controller->base, on_repair, store)),
        .recovered_all = recovered_all,
    };
    return store;
}

bool store_recovered_all(const struct store *store)
{
    return store->recovered_all;
}

bool store_has_recovered(const struct store *store)
{
    return store->recovered;
}

static void keep_end_reason(struct store *store, const char *id, const char *why)
{
    json_t *reasons = store->end_reasons;

    json_object_set_new(reasons, id, json_string(why));
    if (json_object_size(reasons) > END_REASONS_KEPT)
        json_object_del(reasons, json_object_iter_key(json_object_iter(reasons)));
}

static void restore_user(struct pool *pool, struct lease *lease, const char *token)
{
    struct lease_data *data = lease->data = must(malloc(sizeof(*data)));
    struct lease_user user = {
        .kind = lease->ttl == NEVER ? USER_OWNER : USER_BORROWER,
        .lease = lease,
        .deadline = clock_steady() + RECONNECT_TIMEOUT,
    };

    snprintf(user.token, sizeof(user.token), "%s", token);
    *data =
        (struct lease_data){.current = *token ? lease_user_add(pool, &user) : NULL, .stored = true};
    if (!data->current && user.kind == USER_OWNER)
        lease_end(lease, LEASE_USER_GONE);
}

void store_restore(struct store *store)
{
    struct pool *pool = store->pool;
    const json_t *users = json_object_get(store->recovered, "tenants");
    json_t *ended = json_object_get(store->recovered, "ended");
    const char *id;
    json_t *value;
    size_t i;

    json_object_foreach(ended, id, value)
        keep_end_reason(store, id, field_text(ended, id));
    json_array_foreach(json_object_get(store->recovered, "leases"), i, value) {
        struct error error;
        struct lease *lease = lease_load(pool->table, value, &error);

        if (lease)
            restore_user(pool, lease, field_text(users, lease->id));
        else
            keep_end_reason(store, field_text(value, "id"), error.text);
    }
    json_decref(store->recovered);
    store->recovered = NULL;
}

/* The pool may not change again for hours, so a timer repairs the log after a failed write. */
static void on_written(bool written, void *arg)
{
    struct write *write = arg;
    struct store *store = write->store;

    if (written && (write->snapshot || store->written + 1 == write->position))
        store->written = write->position;
    else if (!store->local_complete || journal_record(store->pool->controller))
        timer_arm_once(store->repair, REPAIR_DELAY);
    free(write);
}

static void add_lease(struct store *store, const struct lease *lease, json_t *entry)
{
    struct lease_data *data = lease->data;

    if (lease->allocs)
        json_array_append_new(json_object_get(entry, "leases"),
                              lease_save(store->pool->table, lease));
    else
        store_remove(store, lease, NULL);
    if (lease->allocs && data->current)
        json_object_set_new(json_object_get(entry, "tenants"), lease->id,
                            json_string(data->current->token));
    data->stored = lease->allocs;
}

/* A snapshot has all leases. A delta has the changed ones, and is NULL if nothing has changed. */
static json_t *build_entry(struct store *store, bool snapshot)
{
    const struct pool *pool = store->pool;
    json_t *entry = json_pack("{s[] s{}}", "leases", "tenants");
    const struct lease *lease;

    while ((lease = lease_table_next_changed(pool->table))) {
        if (!snapshot)
            add_lease(store, lease, entry);
    }
    for (lease = lease_table_leases(pool->table); snapshot && lease; lease = lease->next)
        add_lease(store, lease, entry);
    if (!snapshot && !field_at(entry, "leases", 0) && json_object_size(store->ended) == 0) {
        json_decref(entry);
        return NULL;
    }
    json_object_set_new(entry, "ended", json_copy(snapshot ? store->end_reasons : store->ended));
    if (snapshot)
        json_object_set_new(entry, "epoch", json_integer(pool->controller->epoch));
    json_object_clear(store->ended);
    return entry;
}

/* Takes the reference to `entry`. */
static void save(struct store *store, json_t *entry, bool snapshot)
{
    struct controller *controller = store->pool->controller;
    struct write *write = must(malloc(sizeof(*write)));
    char *text = must(record_encode(entry));
    struct text line = {0};

    text_add(&line, "%s\n", text);
    free(text);
    json_decref(entry);

    int64_t size = (int64_t)line.length;

    text = must(text_take(&line));
    *write = (struct write){store, ++store->position, snapshot};
    store->delta_bytes_left =
        snapshot ? MAX(size, DELTA_BYTES_MIN) : store->delta_bytes_left - size;
    store->local_complete = (snapshot || store->local_complete) &&
                            journal_log_locally(controller, LOG_NAME, text, snapshot);
    journal_log(controller, LOG_NAME, text, snapshot, on_written, write);
}

static void on_repair(evutil_socket_t fd, short what, void *arg)
{
    save(arg, build_entry(arg, true), true);
}

/* A controller's first entry is a snapshot. Another follows at once if the local log has failed. */
void store_save(struct store *store)
{
    bool was_complete = store->local_complete;
    json_t *entry = build_entry(store, false);

    if (!entry)
        return;
    if (store->delta_bytes_left <= 0) {
        json_decref(entry);
        save(store, build_entry(store, true), true);
        return;
    }
    save(store, entry, false);
    if (was_complete && !store->local_complete)
        save(store, build_entry(store, true), true);
}

void store_remove(struct store *store, const struct lease *lease, const char *why)
{
    const struct lease_data *data = lease->data;

    if (why)
        keep_end_reason(store, lease->id, why);
    if (why || data->stored)
        json_object_set_new(store->ended, lease->id, why ? json_string(why) : json_null());
}

const char *store_end_reason(const struct store *store, const char *id)
{
    return json_string_value(json_object_get(store->end_reasons, id));
}

void store_hold(struct store *store, struct peer *peer, json_t *message,
                void (*send)(struct peer *peer, json_t *message))
{
    struct held *held = must(malloc(sizeof(*held)));

    *held = (struct held){
        .peer = peer, .message = message, .send = send, .flush = store->flushes_begun + 1};
    DL_APPEND(store->held, held);
}

static void remove_held(struct store *store, struct held *held)
{
    DL_DELETE(store->held, held);
    json_decref(held->message);
    free(held);
}

static void on_flushed(void *arg)
{
    struct store *store = arg;

    store->flushes_done++;
    for (struct held *held; (held = store->held) && held->flush <= store->flushes_done;) {
        if (store->local_complete || store->written >= held->position)
            held->send(held->peer, json_incref(held->message));
        else if (held->send == peer_reply)
            peer_refuse(
                held->peer,
                "the pool can store its leases neither in the state folder nor in /dev/shm on "
                "the controller's host: make room in either, and try again");
        remove_held(store, held);
    }
}

void store_flush(struct store *store)
{
    if (!store->held || store->held->prev->flush <= store->flushes_begun)
        return;
    for (struct held *held = store->held; held; held = held->next) {
        if (held->flush > store->flushes_begun)
            held->position = store->position;
    }
    store->flushes_begun++;
    journal_flush(store->pool->controller, on_flushed, store);
}

void store_peer_gone(struct store *store, const struct peer *peer)
{
    struct held *held, *next;

    DL_FOREACH_SAFE(store->held, held, next) {
        if (held->peer == peer)
            remove_held(store, held);
    }
}
