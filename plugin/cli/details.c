/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/details.h"

#include "common/options/shape.h"
#include "common/wire/field.h"

/* Sets one field of each rank in a set. */
static void fill(json_t *rows, const char *ranks_text, const char *key, json_t *value)
{
    struct rankset ranks = {0};

    if (ranks_text && value)
        rankset_parse(&ranks, ranks_text, NULL);
    for (uint32_t r = rankset_next(&ranks, 0); r < json_array_size(rows);
         r = rankset_next(&ranks, r + 1))
        json_object_set(json_array_get(rows, r), key, value);
    rankset_clear(&ranks);
}

/* From {VALUE: RANKS}. */
static void fill_inverted(json_t *rows, json_t *sets, const char *key)
{
    const char *name;
    json_t *ranks;

    json_object_foreach(sets, name, ranks) {
        json_t *value = json_string(name);

        fill(rows, json_string_value(ranks), key, value);
        json_decref(value);
    }
}

static json_t *create_row(const json_t *mesh, const struct shape *shape, uint32_t rank)
{
    const json_t *columns = json_object_get(mesh, "columns");
    json_t *pid = field_at(columns, "pid", rank);
    json_t *coordinates = json_object();

    for (size_t i = 0; i < shape->count; i++)
        json_object_set_new(coordinates, shape->dimensions[i].name,
                            json_integer(shape_coordinate(shape, rank, i)));
    return json_pack("{sI sn sn sO? sO? sO? sO? sn sn sO? so}", "rank", (json_int_t)rank, "status",
                     "node", "pid", json_integer_value(pid) ? pid : NULL, "incarnation",
                     field_at(columns, "incarnation", rank), "started",
                     field_at(columns, "started", rank), "ended", field_at(columns, "ended", rank),
                     "message", "duration", "progress", field_at(columns, "progress", rank),
                     "coordinates", coordinates);
}

json_t *details_of(const json_t *mesh, const struct rankset *only)
{
    uint32_t size =
        (uint32_t)json_array_size(json_object_get(json_object_get(mesh, "columns"), "pid"));
    struct shape shape = {0};
    json_t *rows = json_array();
    json_t *entry;
    size_t i;

    shape_fit(&shape, field_text(json_object_get(mesh, "settings"), "shape"), size, NULL);
    for (uint32_t rank = 0; rank < size; rank++)
        json_array_append_new(
            rows, !only || rankset_has(only, rank) ? create_row(mesh, &shape, rank) : json_null());
    fill_inverted(rows, json_object_get(mesh, "ranks"), "status");
    fill_inverted(rows, json_object_get(mesh, "layout"), "node");
    json_array_foreach(json_object_get(mesh, "messages"), i, entry) {
        fill(rows, field_text(entry, "ranks"), "message", json_object_get(entry, "message"));
        fill(rows, field_text(entry, "ranks"), "duration", json_object_get(entry, "duration"));
    }

    json_t *chosen = json_array();

    json_array_foreach(rows, i, entry) {
        if (json_is_object(entry))
            json_array_append(chosen, entry);
    }
    json_decref(rows);
    return chosen;
}
