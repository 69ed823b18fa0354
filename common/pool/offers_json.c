/* SPDX-License-Identifier: MIT */
#include "common/pool/offers_json.h"

#include <string.h>
#include <strings.h>

#include "common/os/lenient_json.h"

#define OFFERS_VERSION 1

static json_t *amount_to_json(int64_t amount)
{
    return amount % AMOUNT_ONE ? json_real((double)amount / AMOUNT_ONE)
                               : json_integer(amount / AMOUNT_ONE);
}

static json_t *offer_to_json(const struct offer *offer, const struct resources *resources)
{
    json_t *amounts = json_object();
    json_t *entry = json_pack("{ss so}", "node", offer->node, "resources", amounts);
    struct offer implied = {0};

    for (int r = 0; entry && r < resources_count(resources); r++) {
        if (r != RESOURCE_GPU || offer->gpu_count > 0)
            json_object_set_new(amounts, resources_name(resources, r),
                                amount_to_json(offer->amounts[r]));
    }
    offer_set_gpus(&implied, offer->amounts[RESOURCE_GPU]);
    if (!offer_same_gpus(offer, &implied)) {
        json_t *devices = json_array();

        for (uint32_t d = 0; d < offer->gpu_count; d++)
            json_array_append_new(devices, amount_to_json(offer->gpus[d]));
        json_object_set_new(entry, "gpus", devices);
    }
    if (offer->cpu_scraps > 0)
        json_object_set_new(entry, "cpu_scraps", amount_to_json(offer->cpu_scraps));
    return entry;
}

/* NULL if there are none. */
static json_t *sizes_to_json(const struct resources *resources)
{
    json_t *names = resources->sizes ? json_array() : NULL;

    for (int r = RESOURCE_CUSTOM; r < resources_count(resources); r++) {
        if (resources->sizes >> r & 1)
            json_array_append_new(names, json_string(resources_name(resources, r)));
    }
    return names;
}

json_t *offers_to_json(const struct offers *offers)
{
    json_t *list = json_array();

    for (uint32_t n = 0; n < offers->count; n++) {
        if (!offers->nodes[n].closed)
            json_array_append_new(list, offer_to_json(&offers->nodes[n], &offers->resources));
    }
    return json_pack("{si so so*}", "version", OFFERS_VERSION, "offers", list, "sizes",
                     sizes_to_json(&offers->resources));
}

static int read_amount(const char *name, const json_t *value, int resource, int64_t *amount,
                       struct error *error)
{
    struct error fault;

    if (json_is_string(value)) {
        if (amount_parse(json_string_value(value), resource, amount, &fault) < 0)
            return error_set(error, "%s=%s", name, fault.text);
    } else if (!json_is_number(value)) {
        return error_set(error, "%s is not a number: write it like 2 or 0.5", name);
    } else if (amount_from_number(json_number_value(value), resource, amount, &fault) < 0) {
        return error_set(error, "%s=%g %s", name, json_number_value(value), fault.text);
    }
    return 0;
}

static int read_resources(struct offer *offer, struct resources *resources, json_t *amounts,
                          struct error *error)
{
    uint32_t given = 0;
    const char *name;
    json_t *value;

    if (!json_is_object(amounts))
        return error_set(error, "it has no resources: add \"resources\": {\"cpu\": 8}");
    json_object_foreach(amounts, name, value) {
        int resource = resources_add(resources, name, error);

        if (resource < 0 ||
            read_amount(name, value, resource, &offer->amounts[resource], error) < 0)
            return -1;
        if (strcasecmp(name, "memory") == 0 && json_is_number(value))
            return error_set(error, "memory could be in bytes or MiB: write mem, in MiB");
        if (given & 1U << resource)
            return error_set(error, "%s is given twice: keep one", name);
        given |= 1U << resource;
    }
    if (offer->amounts[RESOURCE_GPU] > GPUS_MAX * AMOUNT_ONE)
        return error_set(error, "it has too many GPUs: the limit is %d", GPUS_MAX);
    offer_set_gpus(offer, offer->amounts[RESOURCE_GPU]);
    return 0;
}

static int read_devices(struct offer *offer, const json_t *devices, struct error *error)
{
    int64_t sum = 0;
    bool valid = json_is_array(devices) && json_array_size(devices) <= GPUS_MAX;

    for (offer->gpu_count = 0; valid && offer->gpu_count < json_array_size(devices);) {
        const json_t *device = json_array_get(devices, offer->gpu_count);
        int64_t amount = 0;

        valid =
            read_amount("gpus", device, RESOURCE_GPU, &amount, NULL) == 0 && amount <= AMOUNT_ONE;
        offer->gpus[offer->gpu_count++] = (uint16_t)amount;
        sum += amount;
    }
    if (!valid || sum != offer->amounts[RESOURCE_GPU])
        return error_set(
            error, "gpus must list up to %d amounts from 0 to 1 that add up to its gpu", GPUS_MAX);
    return 0;
}

/* `seen` is the set of the names so far. */
static int read_offer(struct offers *offers, const json_t *entry, json_t *seen, struct error *error)
{
    const char *node = json_string_value(json_object_get(entry, "node"));
    const json_t *devices = json_object_get(entry, "gpus");
    const json_t *scraps = json_object_get(entry, "cpu_scraps");

    if (!node)
        return error_set(error, "it names no node: add \"node\": \"n1\"");

    struct offer *offer = offers_add(offers, node, error);

    if (!offer)
        return -1;
    if (json_object_get(seen, node))
        return error_set(error, "%s is on offer twice: keep one", node);
    json_object_set_new(seen, node, json_true());
    if (read_resources(offer, &offers->resources, json_object_get(entry, "resources"), error) < 0 ||
        (devices && read_devices(offer, devices, error) < 0) ||
        (scraps && read_amount("cpu_scraps", scraps, RESOURCE_CPU, &offer->cpu_scraps, error) < 0))
        return -1;
    if (offer->cpu_scraps > offer->amounts[RESOURCE_CPU])
        return error_set(error, "cpu_scraps is more than its cpu: lower it");
    return 0;
}

static void read_sizes(struct resources *resources, const json_t *names)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        int resource = name ? resources_find(resources, name) : -1;

        if (resource >= RESOURCE_CUSTOM)
            resources->sizes |= 1U << resource;
    }
}

int offers_from_json(struct offers *offers, const json_t *document, struct error *error)
{
    const json_t *list = json_is_array(document) ? document : json_object_get(document, "offers");
    const json_t *version = json_object_get(document, "version");
    struct offers read = {0};
    int result = 0;

    if (version && json_number_value(version) != OFFERS_VERSION)
        return error_set(error, "its version is not %d: write it anew with `smesh offers --json`",
                         OFFERS_VERSION);
    if (!json_is_array(list))
        return error_set(error, "there is no list of offers: write one with `smesh offers --json`");

    json_t *seen = json_object();

    for (size_t i = 0; result == 0 && i < json_array_size(list); i++) {
        if (read_offer(&read, json_array_get(list, i), seen, error) < 0)
            result = error_prefix(error, "entry %zu of the list", i + 1);
    }
    json_decref(seen);
    read_sizes(&read.resources, json_object_get(document, "sizes"));
    offers_clear(result == 0 ? offers : &read);
    if (result == 0)
        *offers = read;
    return result;
}

/* Unknown keys are refused only in a user's file: a newer controller's reply may have more. */
static int check_keys(const json_t *document, struct error *error)
{
    static const char *const of_document[] = {"version", "offers", "sizes", "expired", NULL};
    static const char *const of_entry[] = {"node", "resources", "gpus", "cpu_scraps", NULL};
    const json_t *list = json_is_array(document) ? document : json_object_get(document, "offers");

    if (lenient_json_check_keys(document, of_document, error) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (lenient_json_check_keys(json_array_get(list, i), of_entry, error) < 0)
            return error_prefix(error, "entry %zu of the list", i + 1);
    }
    return 0;
}

int offers_parse_json(struct offers *offers, const char *text, struct error *error)
{
    json_t *document = lenient_json_parse(text, error);
    int result = document && check_keys(document, error) == 0
                     ? offers_from_json(offers, document, error)
                     : -1;

    json_decref(document);
    return result;
}
