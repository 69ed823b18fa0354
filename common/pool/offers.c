/* SPDX-License-Identifier: MIT */
#include "common/pool/offers.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/sanitize.h"

void offers_clear(struct offers *offers)
{
    free(offers->nodes);
    *offers = (struct offers){0};
}

static bool is_node_name(const char *name)
{
    const char *c = name;

    while (isgraph((unsigned char)*c) && *c != ',')
        c++;
    return *c == '\0' && c > name && c - name < NODE_NAME_SIZE;
}

struct offer *offers_add(struct offers *offers, const char *node, struct error *error)
{
    if (!is_node_name(node)) {
        error_set(error, "'%s' cannot name a node: use 1 to %d characters, with no space or comma",
                  SANITIZED(node, 48), NODE_NAME_SIZE - 1);
        return NULL;
    }
    if (offers->count == OFFERS_MAX) {
        error_set(error, "there are too many nodes: the limit is %d", OFFERS_MAX);
        return NULL;
    }
    if (offers->count == offers->capacity) {
        uint32_t capacity = 2 * offers->capacity + 4;
        struct offer *nodes = reallocarray(offers->nodes, capacity, sizeof(*nodes));

        if (!nodes) {
            error_errno(error, "cannot hold the offers");
            return NULL;
        }
        offers->nodes = nodes;
        offers->capacity = capacity;
    }

    struct offer *offer = &offers->nodes[offers->count++];

    *offer = (struct offer){0};
    memcpy(offer->node, node, strlen(node) + 1);
    return offer;
}

int offers_copy(struct offers *copy, const struct offers *offers)
{
    struct offer *nodes = reallocarray(copy->nodes, offers->count + 1, sizeof(*nodes));

    if (!nodes)
        return -1;
    for (uint32_t n = 0; n < offers->count; n++)
        nodes[n] = offers->nodes[n];
    *copy = *offers;
    copy->nodes = nodes;
    copy->capacity = offers->count + 1;
    return 0;
}

int offers_find(const struct offers *offers, const char *node)
{
    for (uint32_t n = 0; n < offers->count; n++) {
        if (strcmp(offers->nodes[n].node, node) == 0)
            return (int)n;
    }
    return -1;
}

void offer_set_gpus(struct offer *offer, int64_t amount)
{
    offer->amounts[RESOURCE_GPU] = 0;
    for (offer->gpu_count = 0; amount > 0 && offer->gpu_count < GPUS_MAX; amount -= AMOUNT_ONE) {
        int64_t device = amount < AMOUNT_ONE ? amount : AMOUNT_ONE;

        offer->gpus[offer->gpu_count++] = (uint16_t)device;
        offer->amounts[RESOURCE_GPU] += device;
    }
}

bool offer_same_gpus(const struct offer *a, const struct offer *b)
{
    return a->gpu_count == b->gpu_count &&
           memcmp(a->gpus, b->gpus, a->gpu_count * sizeof(*a->gpus)) == 0;
}

static int read_resource(struct resources *resources, char *field, int64_t *amounts,
                         struct error *error)
{
    char *value = strchr(field, '=');
    struct error fault;

    if (!value)
        return error_set(error, "%s has no amount: write it like disk=100G,seat=2",
                         SANITIZED(field, 48));
    *value++ = '\0';

    int resource = resources_add(resources, field, error);

    if (resource < 0)
        return -1;
    if (resource < RESOURCE_CUSTOM)
        return error_set(error, "%s comes from Slurm: ask Slurm for it, or choose another name",
                         field);
    if (amounts[resource] > 0)
        return error_set(error, "%s is given twice: keep one", field);
    if (amount_parse(value, resource, &amounts[resource], &fault) < 0)
        return error_set(error, "%s=%s", field, fault.text);
    if (isalpha((unsigned char)value[strlen(value) - 1]))
        resources->sizes |= 1U << resource;
    return 0;
}

int offers_add_resources(struct offers *offers, const char *text, struct error *error)
{
    struct resources resources = offers->resources;
    int64_t amounts[RESOURCES_MAX] = {0};
    char *copy = strdup(text);
    char *rest;

    if (!copy)
        return error_errno(error, "cannot read the resources");

    char *field = strtok_r(copy, ", ", &rest);
    int result = field ? 0 : error_set(error, "no resource is named: write it like seat=2");

    for (; field && result == 0; field = strtok_r(NULL, ", ", &rest))
        result = read_resource(&resources, field, amounts, error);
    free(copy);
    if (result < 0)
        return -1;
    offers->resources = resources;
    for (uint32_t n = 0; n < offers->count; n++) {
        for (int r = RESOURCE_CUSTOM; r < RESOURCES_MAX; r++) {
            if (amounts[r] > 0)
                offers->nodes[n].amounts[r] = amounts[r];
        }
    }
    return 0;
}
