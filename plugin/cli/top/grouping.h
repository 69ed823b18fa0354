/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "common/status/status.h"
#include "common/text/error.h"

#define LABEL_SIZE 48

struct member {
    uint32_t rank;
    enum status status;
    bool culprit;
};

struct group {
    char label[LABEL_SIZE]; /* harmless: "n2", "dp=3" */
    uint32_t first;         /* its members are from here up to `end` */
    uint32_t end;
};

/* The ranks of a mesh, sorted into groups: one for each node, or each value of a coordinate. */
struct grouping {
    struct member *members;
    uint32_t size;
    struct group *groups;
    uint32_t count;
};

/* A new array of the ways to group a mesh: "node", then the names of its dimensions. */
json_t *grouping_ways(const json_t *mesh);

/* `by` is one of those ways. Costs O(ranks). Returns 0, or -1 with nothing to clear. */
int grouping_init(struct grouping *grouping, const json_t *mesh, const char *by,
                  struct error *error);
void grouping_clear(struct grouping *grouping);

/* [{"label": "n1", "ranks": {"Running": "0-3"}}, ...] */
json_t *grouping_to_json(const struct grouping *grouping);
