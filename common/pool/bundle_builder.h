/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/pool/bundle_list.h"

/* Builds a request group by group, with the checks that the parsers of a SPEC and of Ray's JSON
 * share. They add the position to its error messages. Start from {0}. */
struct bundle_builder {
    struct bundle_list request;
    uint32_t capacity;
    struct bundle_group group; /* the one being read */
    uint32_t given;            /* a bit for each resource that `group` has named */
    char roles[ROLES_MAX][ROLE_SIZE];
    int role_count;
    int64_t fractions[FRACTIONS_MAX];
    int fraction_count;
};

/* Each sets one field of the current group. A zero amount is ignored, and so is its name. */
int bundle_builder_set_role(struct bundle_builder *builder, const char *role, struct error *error);
int bundle_builder_set_amount(struct bundle_builder *builder, const char *name, int64_t amount,
                              struct error *error);

/* Adds `count` bundles like the current group, and starts the next group. */
int bundle_builder_add(struct bundle_builder *builder, uint32_t count, struct error *error);

/* Moves the bundles into `request`, which keeps its strategy. */
int bundle_builder_finish(struct bundle_builder *builder, struct bundle_list *request,
                          struct error *error);
