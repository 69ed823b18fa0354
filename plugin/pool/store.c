/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The pool's logbook holds its history. Once the changes outweigh the whole, it is begun anew. Its
 * times are on the steady clock, which the next controller shares, as it runs on this host. */
#include "plugin/pool/store.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/pool/history_json.h"
#include "common/pool/lease_json.h"
#include "common/record/logbook.h"
#include "common/wire/field.h"
#include "plugin/controller/journal.h"

#define LOGBOOK "pool"

/* The bytes of changes that even the smallest whole is worth. */
#define CHANGES_LEAST (64 << 10)

/* From a write that is lost to the next try. */
#define REPAIR_DELAY (2 * SECOND)

/* For a launcher to find its new controller. */
#define RETURN_PATIENCE (30 * SECOND)

struct store {
    struct leasing *leasing;
    json_t *legacy; /* or NULL */
    json_t *ended;  /* for the next entry */
    int64_t credit; /* the bytes that may still be added; with none, the next entry is the whole */
    struct event *repair;
};

static void on_repair(evutil_socket_t fd, short what, void *arg);

struct store *store_create(struct leasing *leasing)
{
    struct store *store = must(malloc(sizeof(*store)));
    const struct record *record = journal_record(leasing->controller);
    json_t *entries =
        record && leasing->controller->epoch > 1 ? logbook_read(record, LOGBOOK) : NULL;

    *store = (struct store){
        .leasing = leasing,
        .legacy = json_array_size(entries) > 0 ? history_fold(entries) : NULL,
        .ended = must(json_object()),
        .repair = must(evtimer_new(leasing->controller->base, on_repair, store)),
    };
    json_decref(entries);
    return store;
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
        .patience = clock_steady() + RETURN_PATIENCE,
    };

    snprintf(model.token, sizeof(model.token), "%s", token);
    *tenancy = (struct tenancy){.tenant = *token ? claim_add(leasing, &model) : NULL,
                                .stored = lease->state};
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

/* The logbook lacks an entry, and the pool may not change again for hours. */
static void note_gap(void *arg)
{
    struct store *store = arg;

    store->credit = 0;
    timer_arm_once(store->repair, REPAIR_DELAY);
}

static bool has_changed(const struct lease *lease)
{
    const struct tenancy *tenancy = lease->owner;

    if (!lease->seats)
        return tenancy->stored != LEASE_WAITING;
    return tenancy->changed || tenancy->stored != lease->state;
}

/* An entry for the leases from `first` on: all of them if it is the `whole`, or the changed. */
static json_t *compose(struct store *store, const struct lease *first, bool whole)
{
    const struct leasing *leasing = store->leasing;
    json_t *leases = json_array();
    json_t *tenants = json_object();

    for (const struct lease *lease = first; lease; lease = lease->next) {
        struct tenancy *tenancy = lease->owner;

        if (!whole && !has_changed(lease))
            continue;
        if (lease->seats)
            json_array_append_new(leases, lease_save(leasing->ledger, lease));
        else
            store_drop(store, lease, NULL);
        if (lease->seats && tenancy->tenant)
            json_object_set_new(tenants, lease->id, json_string(tenancy->tenant->token));
        tenancy->stored = lease->seats ? lease->state : LEASE_WAITING;
        tenancy->changed = false;
    }

    json_t *ended = json_copy(whole ? leasing->ended : store->ended);

    json_object_clear(store->ended);
    return json_pack("{so so so}", "leases", leases, "tenants", tenants, "ended", ended);
}

static void save(struct store *store, const struct lease *first, bool whole)
{
    json_t *entry = compose(store, first, whole);
    char *text = must(record_encode(entry));
    struct text line = {0};

    text_add(&line, "%s\n", text);
    free(text);
    json_decref(entry);

    int64_t size = (int64_t)line.length;

    store->credit = whole ? MAX(size, CHANGES_LEAST) : store->credit - size;
    journal_log(store->leasing->controller, LOGBOOK, must(text_take(&line)), whole, note_gap,
                store);
}

static void on_repair(evutil_socket_t fd, short what, void *arg)
{
    struct store *store = arg;

    save(store, ledger_leases(store->leasing->ledger), true);
}

void store_save(struct store *store)
{
    const struct lease *all = ledger_leases(store->leasing->ledger);
    const struct lease *changed = all;
    bool whole = store->credit <= 0;

    while (changed && !has_changed(changed))
        changed = changed->next;
    if (changed || json_object_size(store->ended) > 0)
        save(store, whole ? all : changed, whole);
}

void store_drop(struct store *store, const struct lease *lease, const char *why)
{
    const struct tenancy *tenancy = lease->owner;

    if (why || tenancy->stored != LEASE_WAITING)
        json_object_set_new(store->ended, lease->id, why ? json_string(why) : json_null());
}
