/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/top/grouping.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/options/shape.h"
#include "common/text/sanitize.h"
#include "common/verdict/verdict.h"
#include "common/wire/field.h"

#define BY_NODE "node"

static uint32_t size_of(const json_t *mesh)
{
    int64_t size = field_number(mesh, "size");

    return size > 0 && size <= RANK_LIMIT ? (uint32_t)size : 0;
}

static struct shape shape_of(const json_t *mesh)
{
    const char *text = field_text(json_object_get(mesh, "settings"), "shape");
    struct shape shape;

    return shape_fit(&shape, text, size_of(mesh), NULL) == 0 ? shape : (struct shape){0};
}

json_t *grouping_keys(const json_t *mesh)
{
    struct shape shape = shape_of(mesh);
    json_t *keys = json_pack("[s]", BY_NODE);

    for (size_t i = 0; i < shape.count; i++)
        json_array_append_new(keys, json_string(shape.dimensions[i].name));
    return keys;
}

/* A new array of all the ranks, in order. */
static struct grouped_rank *list_ranks(const json_t *mesh, uint32_t size)
{
    struct grouped_rank *all = calloc(size + 1, sizeof(*all));
    const json_t *sets = json_object_get(mesh, "ranks");
    struct rankset ranks = {0};

    if (!all)
        return NULL;
    for (enum status status = 0; status < STATUS_COUNT; status++) {
        if (rankset_parse(&ranks, field_text(sets, status_name(status)), NULL) < 0)
            continue;
        for (uint32_t r = rankset_next(&ranks, 0); r < size; r = rankset_next(&ranks, r + 1))
            all[r].status = status;
    }
    rankset_clear(&ranks);

    /* After a restart the verdict is an earlier attempt's, and its culprit is running again. */
    struct verdict *verdict = verdict_decode(json_object_get(mesh, "verdict"));

    for (uint32_t r = 0; r < size; r++) {
        all[r].rank = r;
        all[r].culprit = verdict && rankset_has(&verdict->culprit, r) &&
                         (verdict->kind == VERDICT_HANG || !status_is_healthy(all[r].status));
    }
    verdict_destroy(verdict);
    return all;
}

static void group_by_node(struct grouping *grouping, const struct grouped_rank *all, json_t *layout)
{
    struct rankset ranks = {0};
    uint32_t placed = 0;
    const char *node;
    json_t *set;

    json_object_foreach(layout, node, set) {
        if (!json_is_string(set) || rankset_parse(&ranks, json_string_value(set), NULL) < 0)
            continue;

        struct group *group = &grouping->groups[grouping->count++];

        sanitize_string(group->label, LABEL_SIZE, node);
        group->first = placed;
        for (uint32_t r = rankset_next(&ranks, 0); r < grouping->size && placed < grouping->size;
             r = rankset_next(&ranks, r + 1))
            grouping->items[placed++] = all[r];
        group->end = placed;
    }
    grouping->size = placed;
    rankset_clear(&ranks);
}

static void group_by_coordinate(struct grouping *grouping, const struct grouped_rank *all,
                                const struct shape *shape, size_t dimension)
{
    grouping->count = (uint32_t)shape->dimensions[dimension].size;
    for (uint32_t i = 0; i < grouping->count; i++) {
        struct group *group = &grouping->groups[i];

        snprintf(group->label, LABEL_SIZE, "%s=%u", shape->dimensions[dimension].name, i);
        group->first = group->end = i * (grouping->size / grouping->count);
    }
    for (uint32_t r = 0; r < grouping->size; r++)
        grouping->items[grouping->groups[shape_coordinate(shape, r, dimension)].end++] = all[r];
}

int grouping_init(struct grouping *grouping, const json_t *mesh, const char *by,
                  struct error *error)
{
    json_t *layout = json_object_get(mesh, "layout");
    struct shape shape = shape_of(mesh);
    bool by_node = strcasecmp(by, BY_NODE) == 0;
    uint32_t size = size_of(mesh);
    size_t dimension = 0;

    while (dimension < shape.count && strcasecmp(by, shape.dimensions[dimension].name) != 0)
        dimension++;
    if (!by_node && dimension == shape.count)
        return error_set(error,
                         "mesh %s has no dimension %s: give node, or a name from its --mesh-shape",
                         field_text(mesh, "name"), by);

    size_t count = by_node ? json_object_size(layout) : (size_t)shape.dimensions[dimension].size;
    struct grouped_rank *all = list_ranks(mesh, size);

    *grouping = (struct grouping){.items = calloc(size + 1, sizeof(struct grouped_rank)),
                                  .size = size,
                                  .groups = calloc(count + 1, sizeof(struct group))};

    bool have_memory = all && grouping->items && grouping->groups;

    if (!have_memory)
        grouping_clear(grouping);
    else if (by_node)
        group_by_node(grouping, all, layout);
    else
        group_by_coordinate(grouping, all, &shape, dimension);
    free(all);
    return have_memory ? 0 : error_set(error, "out of memory");
}

void grouping_clear(struct grouping *grouping)
{
    free(grouping->items);
    free(grouping->groups);
    *grouping = (struct grouping){0};
}

static json_t *group_to_json(const struct group *group, const struct grouped_rank *items)
{
    struct rankset sets[STATUS_COUNT] = {0};
    json_t *ranks = json_object();

    for (uint32_t i = group->first; i < group->end; i++)
        rankset_add(&sets[items[i].status], items[i].rank, items[i].rank);
    for (enum status status = 0; status < STATUS_COUNT; status++) {
        if (sets[status].count > 0)
            json_object_set_new(ranks, status_name(status), field_from_ranks(&sets[status]));
        rankset_clear(&sets[status]);
    }
    return json_pack("{ss so}", "label", group->label, "ranks", ranks);
}

json_t *grouping_to_json(const struct grouping *grouping)
{
    json_t *groups = json_array();

    for (uint32_t i = 0; i < grouping->count; i++)
        json_array_append_new(groups, group_to_json(&grouping->groups[i], grouping->items));
    return groups;
}
