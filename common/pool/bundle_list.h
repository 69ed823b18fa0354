/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>

#include "common/pool/resource.h"
#include "common/text/text.h"

/* A request for bundles: a list of them, and a strategy for placing them. Everything in this
 * directory but the *_json files needs only libc, and has no global state. */

#define BUNDLES_MAX 100000
#define ROLES_MAX 256
#define ROLE_SIZE 32
#define FRACTIONS_MAX 64 /* different fractions of a GPU in one request */

enum strategy {
    STRATEGY_PACK,
    STRATEGY_SPREAD,
    STRATEGY_STRICT_PACK,
    STRATEGY_STRICT_SPREAD
};

/* Accepts "strict-pack" and Ray's "STRICT_PACK". The error message starts with the text. */
int strategy_parse(const char *text, enum strategy *strategy, struct error *error);
const char *strategy_name(enum strategy strategy);

/* A run of equal bundles. */
struct bundle_group {
    uint32_t first; /* the index of its first bundle */
    uint32_t count;
    char role[ROLE_SIZE]; /* "" for none */
    int64_t amounts[RESOURCES_MAX];
};

/* Start from {0}; read the fields and set the strategy freely. The form is canonical: equal
 * neighbours are one group, and `resources` has only names that are asked for, in order. */
struct bundle_list {
    enum strategy strategy;
    struct resources resources;
    struct bundle_group *groups;
    uint32_t group_count;
    uint32_t bundle_count;
    bool empty_head; /* bundle 0 reserves nothing, and runs beside bundle 1 */
};

/* Frees the groups, and leaves the request empty and usable. */
void bundle_list_clear(struct bundle_list *request);

/* Replaces the bundles by those of a SPEC, and keeps the strategy. Costs O(length of the SPEC). On
 * error nothing is changed, and the message has the position: "group 2, column 14: ...". */
int bundle_list_parse(struct bundle_list *request, const char *spec, struct error *error);

/* Adds the canonical SPEC to `out`. It does not hold the strategy. */
void bundle_list_format(const struct bundle_list *request, struct text *out);

/* The same for people: a resource that is a size in `offered` gets its unit, as in disk=10G. */
void bundle_list_describe(const struct bundle_list *request, const struct resources *offered,
                          struct text *out);

/* Adds what one bundle of `group` reserves, in that form: "cpu=4:disk=10G". */
void bundle_list_describe_group(const struct bundle_list *request, const struct bundle_group *group,
                                const struct resources *offered, struct text *out);

/* The group of a bundle. Costs O(log groups). */
const struct bundle_group *bundle_list_group(const struct bundle_list *request, uint32_t bundle);

/* The sum of one resource over all bundles. It cannot overflow. */
int64_t bundle_list_total(const struct bundle_list *request, int resource);

/* Requests that mean the same are equal, and have the same hash on every machine and release. */
bool bundle_list_equal(const struct bundle_list *a, const struct bundle_list *b);
uint64_t bundle_list_hash(const struct bundle_list *request);
