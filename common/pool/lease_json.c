/* SPDX-License-Identifier: MIT */
#include "common/pool/lease_json.h"

#include <stdlib.h>

#include "common/wire/field.h"

static json_t *devices_of(const struct location *location)
{
    json_t *devices = json_array();

    for (uint64_t gpus = location->gpus; gpus; gpus &= gpus - 1)
        json_array_append_new(devices, json_integer(__builtin_ctzll(gpus)));
    return devices;
}

static json_t *placed_bundle_to_json(const struct bundle_list *request, const struct offers *offers,
                                     uint32_t bundle, const struct location *location)
{
    return json_pack("{si ss ss so}", "bundle", (int)bundle, "node",
                     offers->nodes[location->node].node, "role",
                     bundle_list_group(request, bundle)->role, "gpus", devices_of(location));
}

json_t *placement_to_json(const struct bundle_list *request, const struct offers *offers,
                          const struct location *locations)
{
    json_t *list = json_array();

    for (uint32_t b = 0; b < request->bundle_count; b++)
        json_array_append_new(list, placed_bundle_to_json(request, offers, b, &locations[b]));
    return list;
}

json_t *lease_placement_to_json(const struct lease_table *table, const struct lease *lease)
{
    json_t *list = json_array();

    for (uint32_t b = 0; b < lease->request.bundle_count; b++) {
        const struct bundle_alloc *alloc = &lease->allocs[b];
        json_t *json =
            placed_bundle_to_json(&lease->request, lease_table_total(table), b, &alloc->location);
        json_t *cpus = json_array();

        for (uint32_t s = 0; s < alloc->share_count; s++)
            json_array_append_new(cpus, json_integer(alloc->shares[s].cpu));
        json_object_set_new(json, "cpus", cpus);
        json_array_append_new(list, json);
    }
    return list;
}

/* [node, its GPUs as bits, cpu, amount, cpu, amount, ...] */
static json_t *save_alloc(const struct offers *total, const struct bundle_alloc *alloc)
{
    json_t *saved = json_pack("[sI]", total->nodes[alloc->location.node].node,
                              (json_int_t)alloc->location.gpus);

    for (uint32_t s = 0; s < alloc->share_count; s++) {
        json_array_append_new(saved, json_integer(alloc->shares[s].cpu));
        json_array_append_new(saved, json_integer(alloc->shares[s].amount));
    }
    return saved;
}

json_t *lease_save(const struct lease_table *table, const struct lease *lease)
{
    json_t *allocs = json_array();
    struct text spec = {0};

    for (uint32_t b = 0; b < lease->request.bundle_count; b++)
        json_array_append_new(allocs, save_alloc(lease_table_total(table), &lease->allocs[b]));
    bundle_list_format(&lease->request, &spec);

    json_t *saved = json_pack(
        "{ss ss ss sI sI ss? so}", "id", lease->id, "bundles",
        spec.failed ? NULL : text_string(&spec), "strategy", strategy_name(lease->request.strategy),
        "ttl", (json_int_t)lease->ttl, "expires", (json_int_t)lease->expires, "ending",
        lease->state == LEASE_ENDING ? lease->why.text : NULL, "seats", allocs);

    text_clear(&spec);
    return saved;
}

static bool load_alloc(const struct offers *total, const json_t *saved, struct bundle_alloc *alloc)
{
    const char *node = json_string_value(json_array_get(saved, 0));

    if (!node || json_array_size(saved) % 2 != 0)
        return false;
    alloc->location.node = (uint32_t)offers_find(total, node);
    alloc->location.gpus = (uint64_t)json_integer_value(json_array_get(saved, 1));
    alloc->shares = calloc(json_array_size(saved) / 2, sizeof(*alloc->shares));
    for (size_t i = 2; alloc->shares && i < json_array_size(saved); i += 2) {
        json_int_t amount = json_integer_value(json_array_get(saved, i + 1));

        if (amount <= 0 || amount > AMOUNT_ONE)
            return false;
        alloc->shares[alloc->share_count++] = (struct cpu_share){
            (uint32_t)json_integer_value(json_array_get(saved, i)), (uint16_t)amount};
    }
    return alloc->shares;
}

static struct bundle_alloc *load_allocs(const struct offers *total, const json_t *saved,
                                        uint32_t count)
{
    struct bundle_alloc *allocs =
        json_array_size(saved) == count ? calloc(count + 1, sizeof(*allocs)) : NULL;

    for (uint32_t b = 0; allocs && b < count; b++) {
        if (!load_alloc(total, json_array_get(saved, b), &allocs[b])) {
            bundle_allocs_free(allocs, count);
            return NULL;
        }
    }
    return allocs;
}

struct lease *lease_load(struct lease_table *table, const json_t *saved, struct error *error)
{
    int64_t ttl = field_number(saved, "ttl");
    int64_t expires = field_number(saved, "expires");
    struct bundle_list request = {0};
    struct lease *lease = NULL;

    if (strategy_parse(field_text(saved, "strategy"), &request.strategy, error) < 0 ||
        bundle_list_parse(&request, field_text(saved, "bundles"), error) < 0)
        return NULL;

    struct bundle_alloc *allocs = load_allocs(
        lease_table_total(table), json_object_get(saved, "seats"), request.bundle_count);

    if (!allocs || expires < 0 || ttl <= 0 || (ttl > DURATION_MAX && ttl != NEVER))
        error_set(error, "its record is damaged");
    else
        lease = lease_table_restore(table, field_text(saved, "id"), &request, allocs, ttl, expires,
                                    error);
    if (!lease)
        bundle_allocs_free(allocs, request.bundle_count);
    else if (*field_text(saved, "ending"))
        lease_end(lease, field_text(saved, "ending"));
    bundle_list_clear(&request);
    return lease;
}

/* `merged` has "leases", "tenants" and "ended", each an object by id, in order of insertion. */
static void merge_entry(json_t *merged, const json_t *entry)
{
    json_t *leases = json_object_get(merged, "leases");
    json_t *users = json_object_get(merged, "tenants");
    const char *id;
    json_t *value;
    size_t i;

    json_object_foreach(json_object_get(entry, "ended"), id, value) {
        json_object_del(leases, id);
        json_object_del(users, id);
        if (json_is_string(value))
            json_object_set(json_object_get(merged, "ended"), id, value);
    }
    json_array_foreach(json_object_get(entry, "leases"), i, value) {
        json_object_set(leases, field_text(value, "id"), value);
        json_object_del(users, field_text(value, "id"));
    }
    json_object_update(users, json_object_get(entry, "tenants"));
}

json_t *lease_log_merge(const json_t *entries)
{
    json_t *merged = json_pack("{s{} s{} s{}}", "leases", "tenants", "ended");
    json_t *leases = json_array();
    const char *id;
    json_t *value;

    for (size_t i = 0; i < json_array_size(entries); i++)
        merge_entry(merged, json_array_get(entries, i));
    json_object_foreach(json_object_get(merged, "leases"), id, value)
        json_array_append(leases, value);
    json_object_set_new(merged, "leases", leases);
    return merged;
}
