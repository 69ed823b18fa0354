/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The document is {version, leases: [lease_save], tenants: {ID: TOKEN}, ended: {ID: WHY}}. Leases
 * that wait are not in it, since their clients ask again. Its times are on the steady clock, which
 * the next controller shares, as it runs on this host. */
#include <stdio.h>
#include <stdlib.h>

#include "common/os/clock.h"
#include "common/pool/lease_json.h"
#include "common/wire/field.h"
#include "plugin/controller/journal.h"
#include "plugin/pool/leasing.h"

#define OPTIONS_NAME "options"

/* For a launcher to find its new controller. */
#define RETURN_PATIENCE (30 * SECOND)

/* Returns whether the lease's entry has changed. */
static bool update_entry(const struct ledger *ledger, const struct lease *lease)
{
    struct tenure *tenure = lease->owner;

    if (!lease->seats && !tenure->saved)
        return false;
    if (lease->seats && tenure->saved && tenure->saved_state == lease->state)
        return false;
    json_decref(tenure->saved);
    tenure->saved = lease->seats ? lease_save(ledger, lease) : NULL;
    tenure->saved_state = lease->state;
    return true;
}

void store_save(struct leasing *leasing)
{
    const struct lease *first = ledger_leases(leasing->ledger);

    for (const struct lease *lease = first; lease; lease = lease->next)
        leasing->unsaved |= update_entry(leasing->ledger, lease);
    if (!leasing->unsaved)
        return;

    json_t *leases = json_array();
    json_t *tenants = json_object();

    for (const struct lease *lease = first; lease; lease = lease->next) {
        const struct tenure *tenure = lease->owner;

        if (tenure->saved)
            json_array_append(leases, tenure->saved);
        if (tenure->saved && tenure->tenant)
            json_object_set_new(tenants, lease->id, json_string(tenure->tenant->token));
    }
    journal_store(leasing->controller, STORE_NAME,
                  json_pack("{so so so}", "leases", leases, "tenants", tenants, "ended",
                            json_copy(leasing->ended)));
    leasing->unsaved = false;
}

static void restore_tenant(struct leasing *leasing, struct lease *lease, const char *token)
{
    struct tenure *tenure = lease->owner = must(calloc(1, sizeof(*tenure)));
    struct claim model = {
        .kind = lease->ttl == NEVER ? CLAIM_OWNS : CLAIM_VISITS,
        .lease = lease,
        .patience = clock_steady() + RETURN_PATIENCE,
    };

    snprintf(model.token, sizeof(model.token), "%s", token);
    if (*token)
        tenure->tenant = claim_add(leasing, &model);
    if (!tenure->tenant && model.kind == CLAIM_OWNS)
        ledger_end(lease, "whoever asked for it has gone");
}

void store_restore(struct leasing *leasing, const json_t *document)
{
    const json_t *tenants = json_object_get(document, "tenants");
    json_t *saved;
    size_t i;

    json_object_update(leasing->ended, json_object_get(document, "ended"));
    json_array_foreach(json_object_get(document, "leases"), i, saved) {
        struct error error;
        struct lease *lease = lease_load(leasing->ledger, saved, &error);

        if (lease)
            restore_tenant(leasing, lease, field_text(tenants, lease->id));
        else
            json_object_set_new(leasing->ended, field_text(saved, "id"), json_string(error.text));
    }
}

void store_job_settings(struct controller *controller)
{
    json_t *stored = journal_load(controller, OPTIONS_NAME);
    struct text encoded = {0};

    if (stored) {
        settings_decode(&controller->settings, field_text(stored, "settings"), NULL);
        json_decref(stored);
        return;
    }
    settings_encode(&controller->settings, &encoded);
    if (controller->settings.text[SETTING_RESOURCES] || controller->settings.text[SETTING_IDLE] ||
        controller->settings.text[SETTING_TTL])
        journal_store(controller, OPTIONS_NAME,
                      json_pack("{ss}", "settings", text_string(&encoded)));
    text_clear(&encoded);
}
