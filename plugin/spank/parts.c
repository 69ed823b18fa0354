/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/parts.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/text/hostnames.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/environment.h"

/* Slurm's own limit. It bounds the work that a user can give root here. */
#define PARTS_MAX 128

struct search {
    const char *node;
    bool found;
};

static void compare(const char *name, void *arg)
{
    struct search *search = arg;

    search->found = search->found || strcmp(name, search->node) == 0;
}

static uint32_t take_number(char **rest)
{
    return (uint32_t)strtoul(*rest, rest, 10);
}

struct part parts_find(spank_t spank, const char *node)
{
    char *parts = environment_copy(spank, ENV_PARTS);
    struct part part = {0};
    uint32_t own_job = 0;
    uint32_t nodes = 0;
    bool seen = false;
    int count = 0;

    spank_get_item(spank, S_JOB_ID, &own_job);
    if (!parts)
        spank_get_item(spank, S_JOB_TOTAL_TASK_COUNT, &part.size);
    snprintf(part.node, sizeof(part.node), "%s", node);
    for (char *rest = parts, *entry;
         count++ < PARTS_MAX && (entry = strsep(&rest, ";")) && *entry;) {
        uint32_t job = take_number(&entry);
        uint32_t group = take_number(&entry);
        uint32_t rank_count = take_number(&entry);
        uint32_t node_count = take_number(&entry);
        struct search search = {.node = node};

        hostnames_visit(entry + strspn(entry, " "), compare, &search);
        if (search.found && job == own_job) {
            part.first_rank = part.size;
            part.first_node = nodes;
            if (seen)
                snprintf(part.node, sizeof(part.node), "%s+%" PRIu32, node, group);
        }
        seen = seen || search.found;
        part.size += rank_count;
        nodes += node_count;
    }
    free(parts);
    return part;
}
