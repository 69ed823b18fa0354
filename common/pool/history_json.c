/* SPDX-License-Identifier: MIT */
#include "common/pool/history_json.h"

#include "common/wire/field.h"

/* Objects by the lease's id, which keep the order in which their keys came. */
struct sum {
    json_t *leases;
    json_t *tenants;
    json_t *ended;
};

static void add_entry(struct sum *sum, const json_t *entry)
{
    const char *id;
    json_t *value;
    size_t i;

    json_object_foreach(json_object_get(entry, "ended"), id, value) {
        json_object_del(sum->leases, id);
        json_object_del(sum->tenants, id);
        if (json_is_string(value))
            json_object_set(sum->ended, id, value);
    }
    json_array_foreach(json_object_get(entry, "leases"), i, value) {
        json_object_set(sum->leases, field_text(value, "id"), value);
        json_object_del(sum->tenants, field_text(value, "id"));
    }
    json_object_update(sum->tenants, json_object_get(entry, "tenants"));
}

json_t *history_fold(const json_t *entries)
{
    struct sum sum = {json_object(), json_object(), json_object()};
    json_t *leases = json_array();
    const char *id;
    json_t *value;

    for (size_t i = 0; i < json_array_size(entries); i++)
        add_entry(&sum, json_array_get(entries, i));
    json_object_foreach(sum.leases, id, value)
        json_array_append(leases, value);
    json_decref(sum.leases);
    return json_pack("{so so so}", "leases", leases, "tenants", sum.tenants, "ended", sum.ended);
}
