/* SPDX-License-Identifier: MIT */
#include "common/pool/lease_json.h"

#include <stdlib.h>

#include "common/wire/field.h"

static json_t *spec_of(const struct request *request)
{
    struct text spec = {0};

    request_format(request, &spec);

    json_t *string = spec.failed ? NULL : json_string(text_string(&spec));

    text_clear(&spec);
    return string;
}

static json_t *nodes_of(const struct offers *total, const struct lease *lease)
{
    bool *used = calloc(total->count + 1, sizeof(*used));
    struct text names = {0};

    for (uint32_t b = 0; used && lease->seats && b < lease->request.bundle_count; b++)
        used[lease->seats[b].spot.node] = true;
    for (uint32_t n = 0; used && n < total->count; n++) {
        if (used[n])
            text_add(&names, "%s%s", names.length ? "," : "", total->nodes[n].node);
    }

    json_t *string = json_string(text_string(&names));

    text_clear(&names);
    free(used);
    return string;
}

json_t *lease_view(const struct ledger *ledger, const struct lease *lease, int64_t now)
{
    bool granted = lease->state == LEASE_GRANTED;
    const char *state = lease->state == LEASE_ENDING ? "ended" : "waiting";

    if (granted)
        state = lease->expires > now ? "granted" : "expired";
    return json_pack("{ss so ss si ss sb ss so? so? so}", "id", lease->id, "bundles",
                     spec_of(&lease->request), "strategy", strategy_name(lease->request.strategy),
                     "size", (int)lease->request.bundle_count, "state", state, "claiming",
                     lease->state == LEASE_CLAIMING, "reason", granted ? "" : lease->why.text,
                     "ttl", lease->ttl == NEVER ? NULL : field_from_seconds(lease->ttl),
                     "expires_in",
                     lease->expires == NEVER ? NULL : field_from_seconds(lease->expires - now),
                     "nodes", nodes_of(ledger_total(ledger), lease));
}

static json_t *devices_of(const struct spot *spot)
{
    json_t *devices = json_array();

    for (uint64_t gpus = spot->gpus; gpus; gpus &= gpus - 1)
        json_array_append_new(devices, json_integer(__builtin_ctzll(gpus)));
    return devices;
}

static json_t *spot_view(const struct request *request, const struct offers *offers,
                         uint32_t bundle, const struct spot *spot)
{
    return json_pack("{si ss ss so}", "bundle", (int)bundle, "node", offers->nodes[spot->node].node,
                     "role", request_group(request, bundle)->role, "gpus", devices_of(spot));
}

json_t *placement_view(const struct request *request, const struct offers *offers,
                       const struct spot *spots)
{
    json_t *list = json_array();

    for (uint32_t b = 0; b < request->bundle_count; b++)
        json_array_append_new(list, spot_view(request, offers, b, &spots[b]));
    return list;
}

static json_t *cpus_of(const struct seat *seat)
{
    json_t *cpus = json_array();

    for (uint32_t s = 0; s < seat->share_count; s++)
        json_array_append_new(cpus, json_integer(seat->shares[s].cpu));
    return cpus;
}

json_t *lease_placement_view(const struct ledger *ledger, const struct lease *lease)
{
    json_t *list = json_array();

    for (uint32_t b = 0; b < lease->request.bundle_count; b++) {
        json_t *view = spot_view(&lease->request, ledger_total(ledger), b, &lease->seats[b].spot);

        json_object_set_new(view, "cpus", cpus_of(&lease->seats[b]));
        json_array_append_new(list, view);
    }
    return list;
}

/* [node, its GPUs as bits, cpu, amount, cpu, amount, ...] */
static json_t *save_seat(const struct offers *total, const struct seat *seat)
{
    json_t *saved =
        json_pack("[sI]", total->nodes[seat->spot.node].node, (json_int_t)seat->spot.gpus);

    for (uint32_t s = 0; s < seat->share_count; s++) {
        json_array_append_new(saved, json_integer(seat->shares[s].cpu));
        json_array_append_new(saved, json_integer(seat->shares[s].amount));
    }
    return saved;
}

json_t *lease_save(const struct ledger *ledger, const struct lease *lease)
{
    json_t *seats = json_array();

    for (uint32_t b = 0; b < lease->request.bundle_count; b++)
        json_array_append_new(seats, save_seat(ledger_total(ledger), &lease->seats[b]));
    return json_pack("{ss so ss sI sI ss? so}", "id", lease->id, "bundles",
                     spec_of(&lease->request), "strategy", strategy_name(lease->request.strategy),
                     "ttl", (json_int_t)lease->ttl, "expires", (json_int_t)lease->expires, "ending",
                     lease->state == LEASE_ENDING ? lease->why.text : NULL, "seats", seats);
}

static bool load_seat(const struct offers *total, const json_t *saved, struct seat *seat)
{
    const char *node = json_string_value(json_array_get(saved, 0));

    if (!node || json_array_size(saved) % 2 != 0)
        return false;
    seat->spot.node = (uint32_t)offers_find(total, node);
    seat->spot.gpus = (uint64_t)json_integer_value(json_array_get(saved, 1));
    seat->shares = calloc(json_array_size(saved) / 2, sizeof(*seat->shares));
    for (size_t i = 2; seat->shares && i < json_array_size(saved); i += 2) {
        json_int_t amount = json_integer_value(json_array_get(saved, i + 1));

        if (amount <= 0 || amount > AMOUNT_ONE)
            return false;
        seat->shares[seat->share_count++] = (struct share){
            (uint32_t)json_integer_value(json_array_get(saved, i)), (uint16_t)amount};
    }
    return seat->shares;
}

static struct seat *load_seats(const struct offers *total, const json_t *saved, uint32_t count)
{
    struct seat *seats = json_array_size(saved) == count ? calloc(count + 1, sizeof(*seats)) : NULL;

    for (uint32_t b = 0; seats && b < count; b++) {
        if (!load_seat(total, json_array_get(saved, b), &seats[b])) {
            seats_free(seats, count);
            return NULL;
        }
    }
    return seats;
}

struct lease *lease_load(struct ledger *ledger, const json_t *saved, struct error *error)
{
    int64_t ttl = field_number(saved, "ttl");
    int64_t expires = field_number(saved, "expires");
    struct request request = {0};
    struct lease *lease = NULL;

    if (strategy_parse(field_text(saved, "strategy"), &request.strategy, error) < 0 ||
        request_parse(&request, field_text(saved, "bundles"), error) < 0)
        return NULL;

    struct seat *seats =
        load_seats(ledger_total(ledger), json_object_get(saved, "seats"), request.bundle_count);

    if (!seats || expires < 0 || ttl <= 0 || (ttl > DURATION_MAX && ttl != NEVER))
        error_set(error, "its record is damaged");
    else
        lease =
            ledger_restore(ledger, field_text(saved, "id"), &request, seats, ttl, expires, error);
    if (!lease)
        seats_free(seats, request.bundle_count);
    else if (*field_text(saved, "ending"))
        ledger_end(lease, field_text(saved, "ending"));
    request_clear(&request);
    return lease;
}
