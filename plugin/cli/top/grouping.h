/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* Sorts the ranks of a mesh into groups: one for each node, or for each value of a coordinate. */

#include <jansson.h>
#include <stdint.h>

#include "common/status/status.h"
#include "common/text/error.h"

#define LABEL_SIZE 48

struct grouped_rank {
    uint32_t rank;
    enum status status;
    bool culprit;
};

struct group {
    char label[LABEL_SIZE]; /* sanitized: "n2", "dp=3" */
    uint32_t first;         /* its ranks are from this index up to `end` */
    uint32_t end;
};

struct grouping {
    struct grouped_rank *items;
    uint32_t size;
    struct group *groups;
    uint32_t count;
};

/* A new array of the keys to group a mesh by: "node", then the names of its dimensions. */
json_t *grouping_keys(const json_t *mesh);

/* `by` is one of those keys. Costs O(ranks). Returns 0, or -1 with nothing to clear. */
int grouping_init(struct grouping *grouping, const json_t *mesh, const char *by,
                  struct error *error);
void grouping_clear(struct grouping *grouping);

/* [{"label": "n1", "ranks": {"Running": "0-3"}}, ...] */
json_t *grouping_to_json(const struct grouping *grouping);
