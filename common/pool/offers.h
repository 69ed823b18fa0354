/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>

#include "common/pool/resource.h"
#include "common/text/text.h"

#define OFFERS_MAX 65536
#define GPUS_MAX 64 /* on one node */
#define NODE_NAME_SIZE 64

/* Offers are the resources that a set of nodes has available for placement. */

/* One node's offer. Write the fields directly, except those of GPUs: use offer_set_gpus. */
struct offer {
    char node[NODE_NAME_SIZE];
    bool closed;                    /* nothing is placed here */
    int64_t amounts[RESOURCES_MAX]; /* each from 0 to AMOUNT_MAX */
    int64_t cpu_scraps;             /* how much of its cpu is the remainder of partly used CPUs */
    uint32_t gpu_count;
    uint16_t gpus[GPUS_MAX]; /* the amount on each device; their sum is amounts[RESOURCE_GPU] */
};

/* Start from {0}. Where nodes are equally good, placement takes the earlier. */
struct offers {
    struct resources resources;
    struct offer *nodes;
    uint32_t count;
    uint32_t capacity;
};

/* Frees the nodes, and leaves the offers empty and usable. */
void offers_clear(struct offers *offers);

/* Adds a node that offers nothing yet. The result is valid until the next addition. */
struct offer *offers_add(struct offers *offers, const char *node, struct error *error);

/* Replaces `copy`. Returns -1 if memory ran out. */
int offers_copy(struct offers *copy, const struct offers *offers);

/* The index of a node, or -1. Costs O(nodes). */
int offers_find(const struct offers *offers, const char *node);

/* Gives a node whole devices, and one more for a fraction that is left; at most GPUS_MAX. */
void offer_set_gpus(struct offer *offer, int64_t amount);

/* Whether two nodes have the same amount on each device. */
bool offer_same_gpus(const struct offer *a, const struct offer *b);

/* Gives every node the resources of --mesh-resources: "disk=100G,seat=2". With no nodes, it only
 * checks the text. On error nothing is changed. */
int offers_add_resources(struct offers *offers, const char *text, struct error *error);
