/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/view.h"

#include <stdlib.h>
#include <string.h>

#include "common/os/clock.h"
#include "common/record/record.h"
#include "common/wire/field.h"
#include "plugin/controller/rank_columns.h"

#define MESSAGES_IN_BRIEF 32
#define COLUMNS_KEY ",\"columns\":" /* the last one of a document */

json_t *view_of_value(const struct rankvalue *value, const struct rankset *ranks)
{
    return json_pack("{so ss ss* so*}", "ranks", field_from_ranks(ranks), "status",
                     status_name(value->status), "message", value->message, "duration",
                     value->duration ? field_from_seconds(value->duration) : NULL);
}

static json_t *ranks_by_status(const struct mesh *mesh)
{
    struct rankset sets[STATUS_COUNT] = {0};
    json_t *ranks = json_object();

    rankmap_by_status(mesh->statuses, sets);
    for (enum status status = 0; status < STATUS_COUNT; status++) {
        if (sets[status].count > 0)
            json_object_set_new(ranks, status_name(status), field_from_ranks(&sets[status]));
        rankset_clear(&sets[status]);
    }
    return ranks;
}

struct message_list {
    json_t *messages;
    size_t most;
};

static void add_message(const struct rankvalue *value, const struct rankset *ranks, void *arg)
{
    struct message_list *list = arg;

    if ((value->message || value->duration) && json_array_size(list->messages) < list->most)
        json_array_append_new(list->messages, view_of_value(value, ranks));
}

static json_t *messages(const struct mesh *mesh, size_t most)
{
    struct message_list list = {json_array(), most};

    rankmap_invert(mesh->statuses, add_message, &list);
    return list.messages;
}

static json_t *layout(const struct mesh *mesh)
{
    json_t *nodes = json_object();

    MESH_EACH_NODE(mesh, node)
        json_object_set_new(nodes, node->name, field_from_ranks(&node->ranks));
    return nodes;
}

static json_t *settings(const struct mesh *mesh)
{
    json_t *values = json_object();

    for (enum setting setting = SETTING_NAME + 1; setting < SETTING_COUNT; setting++) {
        const char *text = settings_text(&mesh->settings, setting);

        if (text && (!setting_info(setting)->of_job || mesh->settings.text[setting]))
            json_object_set_new(values, setting_info(setting)->key, json_string(text));
    }
    return values;
}

static json_t *metrics(const struct mesh *mesh)
{
    json_int_t respawns = 0;
    int64_t last_start = 0;

    for (uint32_t i = 0; i < mesh->size; i++) {
        respawns += mesh->ranks[i].incarnation;
        if (!mesh->ranks[i].incarnation && mesh->ranks[i].started > last_start)
            last_start = mesh->ranks[i].started;
    }
    return json_pack(
        "{so so so sI sI}", "launch_time",
        last_start > mesh->started ? field_from_seconds(last_start - mesh->started) : json_null(),
        "run_time", field_from_seconds((mesh->ended ? mesh->ended : clock_wall()) - mesh->started),
        "time_lost", field_from_seconds(mesh->time_lost), "restarts", (json_int_t)mesh->attempt,
        "respawns", respawns);
}

static const char *first_progress(const struct mesh *mesh)
{
    for (uint32_t i = 0; i < mesh->size; i++) {
        if (mesh->ranks[i].progress)
            return mesh->ranks[i].progress;
    }
    return NULL;
}

static json_t *resume_fields(const struct mesh *mesh)
{
    struct text encoded = {0};

    settings_encode(&mesh->settings, &encoded);

    json_t *fields =
        json_pack("{ss ss sb sb}", "token", mesh->token, "settings", text_string(&encoded),
                  "passive", mesh->passive, "launched", mesh->launcher_awaited);

    text_clear(&encoded);
    return fields;
}

static json_t *attempt(const struct mesh *mesh)
{
    struct text lost = {0};

    mesh_list_nodes(mesh, NODE_LOST, &lost, NULL);

    json_t *view = MESSAGE_PACK(
        view, .name = mesh->name, .step = mesh->step, .attempt = mesh->attempt, .size = mesh->size,
        .state = mesh_state_name(mesh), .ranks = ranks_by_status(mesh),
        .verdict = verdict_encode(mesh->verdict), .abort = abort_encode(&mesh->abort),
        .lost = text_string(&lost), .started = mesh->started, .ended = mesh->ended);

    text_clear(&lost);
    return view;
}

static json_t *all_but_columns(const struct mesh *mesh, enum view_depth depth)
{
    json_t *view = attempt(mesh);
    json_t *attempts = json_deep_copy(mesh->earlier_attempts);
    json_t *more =
        json_pack("{sI so* so so ss? so so}", "id", (json_int_t)mesh->id, "layout",
                  depth == VIEW_BRIEF ? NULL : layout(mesh), "messages",
                  messages(mesh, depth == VIEW_LONG ? SIZE_MAX : MESSAGES_IN_BRIEF), "settings",
                  settings(mesh), "progress", first_progress(mesh), "metrics", metrics(mesh),
                  "warnings", warnings_to_json(&mesh->warnings));

    json_array_append_new(attempts, json_deep_copy(view));
    json_object_set_new(view, "attempts", attempts);
    json_object_update(view, more);
    json_decref(more);
    if (mesh->launcher_awaited)
        json_object_set_new(view, "state", json_string("running"));
    return view;
}

json_t *view_of_mesh(const struct mesh *mesh, enum view_depth depth)
{
    json_t *view = depth == VIEW_ATTEMPT ? attempt(mesh) : all_but_columns(mesh, depth);
    struct text columns = {0};

    if (depth == VIEW_LONG) {
        rank_columns_format(mesh, &columns);
        json_object_set_new(view, "columns", json_loads(text_string(&columns), 0, NULL));
        text_clear(&columns);
    }
    return view;
}

char *view_encode(const struct mesh *mesh, bool live)
{
    json_t *view = all_but_columns(mesh, VIEW_LONG);
    struct text out = {0};

    if (live)
        json_object_set_new(view, "resume", resume_fields(mesh));

    char *rest = record_encode(view);

    json_decref(view);
    if (!rest)
        return NULL;
    text_add_bytes(&out, rest, strlen(rest) - strlen("}"));
    text_add(&out, COLUMNS_KEY);
    rank_columns_format(mesh, &out);
    text_add(&out, "}");
    free(rest);
    return text_take(&out);
}

json_t *view_decode(const char *text, bool columns)
{
    const char *end = columns ? NULL : strstr(text, COLUMNS_KEY "{");
    struct text rest = {0};

    if (!end)
        return json_loads(text, 0, NULL);
    text_add(&rest, "%.*s}", (int)(end - text), text);

    json_t *view = json_loads(text_string(&rest), 0, NULL);

    text_clear(&rest);
    return view;
}
