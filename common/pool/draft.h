/* SPDX-License-Identifier: MIT */
#pragma once

#include "common/pool/request.h"

/* A request in the making. It holds the rules that a SPEC and Ray's JSON share; their readers add
 * the position to a refusal. Start from {0}. */
struct draft {
    struct request request;
    uint32_t capacity;
    struct group group; /* the one being read */
    uint32_t given;     /* a bit for each resource that `group` has named */
    char roles[ROLES_MAX][ROLE_SIZE];
    int role_count;
    int64_t fractions[FRACTIONS_MAX];
    int fraction_count;
};

/* Each fills in one part of the present group. A zero amount is dropped, name and all. */
int draft_role(struct draft *draft, const char *role, struct error *error);
int draft_amount(struct draft *draft, const char *name, int64_t amount, struct error *error);

/* Adds `count` bundles like the present group, and starts the next. */
int draft_add(struct draft *draft, uint32_t count, struct error *error);

/* Moves the bundles into `request`, which keeps its strategy. */
int draft_finish(struct draft *draft, struct request *request, struct error *error);
