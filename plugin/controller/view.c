/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/view.h"

#include "common/os/clock.h"
#include "common/wire/field.h"

#define MESSAGES_IN_BRIEF 32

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

struct gathering {
    json_t *messages;
    size_t most;
};

static void gather_message(const struct rankvalue *value, const struct rankset *ranks, void *arg)
{
    struct gathering *gathering = arg;

    if ((value->message || value->duration) &&
        json_array_size(gathering->messages) < gathering->most)
        json_array_append_new(gathering->messages, view_of_value(value, ranks));
}

static json_t *messages(const struct mesh *mesh, size_t most)
{
    struct gathering gathering = {json_array(), most};

    rankmap_invert(mesh->statuses, gather_message, &gathering);
    return gathering.messages;
}

static json_t *layout(const struct mesh *mesh)
{
    json_t *nodes = json_object();

    for (uint32_t i = 0; i < mesh->node_count; i++)
        json_object_set_new(nodes, mesh->nodes[i].name, field_from_ranks(&mesh->nodes[i].ranks));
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

static json_t *time_or_null(int64_t time)
{
    return time ? field_from_seconds(time) : json_null();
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
    return json_pack("{so so so sI sI}", "launch_time",
                     time_or_null(last_start > mesh->started ? last_start - mesh->started : 0),
                     "run_time",
                     field_from_seconds((mesh->ended ? mesh->ended : clock_wall()) - mesh->started),
                     "time_lost", field_from_seconds(mesh->time_lost), "restarts",
                     (json_int_t)mesh->attempt, "respawns", respawns);
}

static const char *first_progress(const struct mesh *mesh)
{
    for (uint32_t i = 0; i < mesh->size; i++) {
        if (mesh->ranks[i].progress)
            return mesh->ranks[i].progress;
    }
    return NULL;
}

/* An array for each field, since an object for each of 100,000 ranks would be large and slow. */
static json_t *columns(const struct mesh *mesh)
{
    static const char *const names[] = {"pid",   "incarnation", "started",
                                        "ended", "wait_status", "progress"};
    json_t *table = json_object();
    json_t *arrays[sizeof(names) / sizeof(*names)];

    for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
        json_object_set_new(table, names[i], arrays[i] = json_array());
    for (const struct rank *rank = mesh->ranks; rank < mesh->ranks + mesh->size; rank++) {
        json_array_append_new(arrays[0], json_integer(rank->pid));
        json_array_append_new(arrays[1], json_integer(rank->incarnation));
        json_array_append_new(arrays[2], time_or_null(rank->started));
        json_array_append_new(arrays[3], time_or_null(rank->ended));
        json_array_append_new(arrays[4], json_integer(rank->wait_status));
        json_array_append_new(arrays[5],
                              rank->progress ? json_string(rank->progress) : json_null());
    }
    return table;
}

static json_t *resumption(const struct mesh *mesh)
{
    struct text encoded = {0};

    settings_encode(&mesh->settings, &encoded);

    json_t *fields = json_pack("{ss ss sb sb so}", "token", mesh->token, "settings",
                               text_string(&encoded), "passive", mesh->passive, "launched",
                               mesh->launcher_awaited, "extras", json_deep_copy(mesh->extras));

    text_clear(&encoded);
    return fields;
}

static json_t *attempt(const struct mesh *mesh)
{
    const char *state = mesh->abort ? "aborted" : "finished";
    struct text lost = {0};

    mesh_gather(mesh, CONTACT_LOST, &lost, NULL);

    json_t *view =
        json_pack("{ss sI sI sI ss so so? so? ss so so}", "name", mesh->name, "step",
                  (json_int_t)mesh->step, "attempt", (json_int_t)mesh->attempt, "size",
                  (json_int_t)mesh->size, "state", mesh->ended ? state : "running", "ranks",
                  ranks_by_status(mesh), "verdict", json_deep_copy(mesh->verdict), "abort",
                  json_deep_copy(mesh->abort), "lost", text_string(&lost), "started",
                  field_from_seconds(mesh->started), "ended", time_or_null(mesh->ended));

    text_clear(&lost);
    return view;
}

json_t *view_of_mesh(const struct mesh *mesh, enum view_depth depth)
{
    json_t *view = attempt(mesh);

    if (depth == VIEW_ATTEMPT)
        return view;

    json_t *attempts = json_deep_copy(mesh->earlier);
    json_t *more =
        json_pack("{sI so* so so ss? so so}", "id", (json_int_t)mesh->id, "layout",
                  depth == VIEW_BRIEF ? NULL : layout(mesh), "messages",
                  messages(mesh, depth == VIEW_RECORD ? SIZE_MAX : MESSAGES_IN_BRIEF), "settings",
                  settings(mesh), "progress", first_progress(mesh), "metrics", metrics(mesh),
                  "warnings", warnings_to_json(&mesh->warnings));
    json_t *extras = json_deep_copy(mesh->extras);

    json_array_append_new(attempts, json_deep_copy(view));
    json_object_set_new(view, "attempts", attempts);
    json_object_update(view, more);
    json_object_update_missing(view, extras);
    json_decref(more);
    json_decref(extras);
    if (mesh->launcher_awaited)
        json_object_set_new(view, "state", json_string("running"));
    if (depth == VIEW_RECORD) {
        json_object_set_new(view, "columns", columns(mesh));
        json_object_set_new(view, "resume", resumption(mesh));
    }
    return view;
}
