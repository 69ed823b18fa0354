/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The pool's logbook holds its history. Once the changes outweigh the whole, it is begun anew. Its
 * times are on the steady clock, which the next controller shares, as it runs on this host. */
#include "plugin/controller/pool/store.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/pool/history_json.h"
#include "common/pool/lease_json.h"
#include "common/wire/field.h"
#include "plugin/controller/journal.h"

#define LOGBOOK "pool"

/* The bytes of changes that even the smallest whole is worth. */
#define CHANGES_LEAST (64 << 10)

/* From a write that is lost to the next try. */
#define REPAIR_DELAY (2 * SECOND)

/* For a launcher to find its new controller. */
#define RETURN_TIMEOUT (30 * SECOND)

struct store {
    struct leasing *leasing;
    json_t *legacy; /* or NULL */
    json_t *ended;  /* for the next entry */
    int64_t credit; /* the bytes that may still be added; with none, the next entry is the whole */
    struct event *repair;
    bool complete;
    uint64_t position;
    bool local_is_whole;
    uint64_t written; /* the record has all entries up to this one */
};

/* One entry on its way to the record. */
struct write {
    struct store *store;
    uint64_t position;
    bool whole;
};

static void on_repair(evutil_socket_t fd, short what, void *arg);

static int64_t epoch_of(const json_t *entries)
{
    return field_number(json_array_get(entries, 0), "epoch");
}

/* The record is the newer only if the last controller could not use this host's local one. */
struct store *store_create(struct leasing *leasing)
{
    struct store *store = must(malloc(sizeof(*store)));
    const json_t *recorded = journal_earlier(leasing->controller, LOGBOOK);
    const json_t *local = journal_earlier_locally(leasing->controller, LOGBOOK);
    bool complete = json_array_size(local) > 0 && epoch_of(local) >= epoch_of(recorded);
    const json_t *entries = complete ? local : recorded;

    *store = (struct store){
        .leasing = leasing,
        .legacy = json_array_size(entries) > 0 ? history_fold(entries) : NULL,
        .ended = must(json_object()),
        .repair = must(evtimer_new(leasing->controller->base, on_repair, store)),
        .complete = complete,
    };
    return store;
}

bool store_is_complete(const struct store *store)
{
    return store->complete;
}

uint64_t store_position(const struct store *store)
{
    return store->position;
}

bool store_has_reached(const struct store *store, uint64_t position)
{
    return store->local_is_whole || store->written >= position;
}

bool store_has_legacy(const struct store *store)
{
    return store->legacy;
}

static void restore_tenant(struct leasing *leasing, struct lease *lease, const char *token)
{
    struct tenancy *tenancy = lease->owner = must(malloc(sizeof(*tenancy)));
    struct claim model = {
        .kind = lease->ttl == NEVER ? CLAIM_OWNS : CLAIM_VISITS,
        .lease = lease,
        .timeout = clock_steady() + RETURN_TIMEOUT,
    };

    snprintf(model.token, sizeof(model.token), "%s", token);
    *tenancy =
        (struct tenancy){.tenant = *token ? claim_add(leasing, &model) : NULL, .stored = true};
    if (!tenancy->tenant && model.kind == CLAIM_OWNS)
        ledger_end(lease, "whoever asked for it has gone");
}

void store_restore(struct store *store)
{
    struct leasing *leasing = store->leasing;
    const json_t *tenants = json_object_get(store->legacy, "tenants");
    json_t *ended = json_object_get(store->legacy, "ended");
    const char *id;
    json_t *value;
    size_t i;

    json_object_foreach(ended, id, value)
        leasing_remember_end(leasing, id, field_text(ended, id));
    json_array_foreach(json_object_get(store->legacy, "leases"), i, value) {
        struct error error;
        struct lease *lease = lease_load(leasing->ledger, value, &error);

        if (lease)
            restore_tenant(leasing, lease, field_text(tenants, lease->id));
        else
            leasing_remember_end(leasing, field_text(value, "id"), error.text);
    }
    json_decref(store->legacy);
    store->legacy = NULL;
}

/* The pool may not change again for hours, so a gap in the record is mended by a timer. */
static void on_written(bool written, void *arg)
{
    struct write *write = arg;
    struct store *store = write->store;

    if (written && (write->whole || store->written + 1 == write->position))
        store->written = write->position;
    else if (!store->local_is_whole || journal_record(store->leasing->controller))
        timer_arm_once(store->repair, REPAIR_DELAY);
    free(write);
}

static void add_lease(struct store *store, const struct lease *lease, json_t *entry)
{
    struct tenancy *tenancy = lease->owner;

    if (lease->seats)
        json_array_append_new(json_object_get(entry, "leases"),
                              lease_save(store->leasing->ledger, lease));
    else
        store_drop(store, lease, NULL);
    if (lease->seats && tenancy->tenant)
        json_object_set_new(json_object_get(entry, "tenants"), lease->id,
                            json_string(tenancy->tenant->token));
    tenancy->stored = lease->seats;
}

/* An entry with all leases if it is the `whole`, or else the changed; NULL if there are none. */
static json_t *compose(struct store *store, bool whole)
{
    const struct leasing *leasing = store->leasing;
    json_t *entry = json_pack("{s[] s{}}", "leases", "tenants");
    const struct lease *lease;

    while ((lease = ledger_take_change(leasing->ledger))) {
        if (!whole)
            add_lease(store, lease, entry);
    }
    for (lease = ledger_leases(leasing->ledger); whole && lease; lease = lease->next)
        add_lease(store, lease, entry);
    if (!whole && !field_at(entry, "leases", 0) && json_object_size(store->ended) == 0) {
        json_decref(entry);
        return NULL;
    }
    json_object_set_new(entry, "ended", json_copy(whole ? leasing->ended : store->ended));
    if (whole)
        json_object_set_new(entry, "epoch", json_integer(leasing->controller->epoch));
    json_object_clear(store->ended);
    return entry;
}

/* Takes the reference to `entry`. */
static void save(struct store *store, json_t *entry, bool whole)
{
    struct controller *controller = store->leasing->controller;
    struct write *write = must(malloc(sizeof(*write)));
    char *text = must(record_encode(entry));
    struct text line = {0};

    text_add(&line, "%s\n", text);
    free(text);
    json_decref(entry);

    int64_t size = (int64_t)line.length;

    text = must(text_take(&line));
    *write = (struct write){store, ++store->position, whole};
    store->credit = whole ? MAX(size, CHANGES_LEAST) : store->credit - size;
    store->local_is_whole =
        (whole || store->local_is_whole) && journal_log_locally(controller, LOGBOOK, text, whole);
    journal_log(controller, LOGBOOK, text, whole, on_written, write);
}

static void on_repair(evutil_socket_t fd, short what, void *arg)
{
    save(arg, compose(arg, true), true);
}

/* Each controller begins its logbooks anew, and so does one whose local logbook has just failed. */
void store_save(struct store *store)
{
    bool was_whole = store->local_is_whole;
    json_t *entry = compose(store, false);

    if (!entry)
        return;
    if (store->credit <= 0) {
        json_decref(entry);
        save(store, compose(store, true), true);
        return;
    }
    save(store, entry, false);
    if (was_whole && !store->local_is_whole)
        save(store, compose(store, true), true);
}

void store_drop(struct store *store, const struct lease *lease, const char *why)
{
    const struct tenancy *tenancy = lease->owner;

    if (why || tenancy->stored)
        json_object_set_new(store->ended, lease->id, why ? json_string(why) : json_null());
}
