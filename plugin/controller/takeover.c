/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/takeover.h"

#include "common/wire/field.h"
#include "plugin/controller/attempt.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/rank_columns.h"

/* Takes {"ranks", "status", "message", "duration"}. */
static void restore_value(struct mesh *mesh, const json_t *entry, const char *status,
                          const char *ranks_text)
{
    struct rankvalue value = {.message = json_string_value(json_object_get(entry, "message")),
                              .duration = field_seconds(entry, "duration")};
    struct rankset ranks = {0};

    if (ranks_text && status_parse(status, &value.status) &&
        rankset_parse(&ranks, ranks_text, NULL) == 0) {
        for (size_t i = 0; i < ranks.count && ranks.ranges[i].last < mesh->size; i++)
            rankmap_set(mesh->statuses, ranks.ranges[i].first, ranks.ranges[i].last, &value, NULL);
    }
    rankset_clear(&ranks);
}

static void restore_entry(struct mesh *mesh, const json_t *entry)
{
    restore_value(mesh, entry, field_text(entry, "status"), field_text(entry, "ranks"));
}

static void restore_ranks(struct mesh *mesh, const json_t *view)
{
    const char *status;
    json_t *entry;
    size_t i;

    json_object_foreach(json_object_get(view, "ranks"), status, entry)
        restore_value(mesh, NULL, status, json_string_value(entry));
    json_array_foreach(json_object_get(view, "messages"), i, entry)
        restore_entry(mesh, entry);
    rank_columns_load(mesh, json_object_get(view, "columns"));
}

static void restore_mesh(struct controller *controller, uint32_t id, const json_t *json)
{
    const json_t *resume = json_object_get(json, "resume");
    json_t *attempts = json_object_get(json, "attempts");
    struct mesh *mesh = mesh_create(controller, id, field_text(resume, "token"));
    struct msg_view view;

    if (MESSAGE_UNPACK(view, json, &view, NULL) < 0 ||
        settings_decode(&mesh->settings, field_text(resume, "settings"), NULL) < 0 ||
        mesh_lay_out(mesh, view.layout, NULL) < 0) {
        mesh_destroy(mesh);
        return;
    }
    snprintf(mesh->name, sizeof(mesh->name), "%s", view.name);
    mesh->passive = field_flag(resume, "passive");
    mesh->launcher_awaited = field_flag(resume, "launched");
    mesh->attempt = (uint32_t)view.attempt;
    mesh->step = (uint32_t)view.step;
    mesh->started = view.started;
    mesh->ended = view.ended;
    mesh->srun_awaited = !mesh->ended || !mesh->launcher_awaited;
    mesh->time_lost = field_seconds(json_object_get(json, "metrics"), "time_lost");
    mesh->verdict = verdict_decode(view.verdict);
    mesh->abort = abort_decode(view.abort);
    json_array_remove(attempts, json_array_size(attempts) - 1);
    json_array_extend(mesh->earlier_attempts, attempts);
    warnings_from_json(&mesh->warnings, json_object_get(json, "warnings"));
    restore_ranks(mesh, json);
}

/* A mesh is stored a moment after it changes, but its events at once. */
static void replay_events(struct mesh *mesh)
{
    const json_t *verdict = NULL;
    json_t *event;
    size_t i;

    json_array_foreach(journal_earlier(mesh->controller, "events"), i, event) {
        if (field_number(event, "step") != mesh->step || !field_is(event, "name", mesh->name))
            continue;
        if (field_is(event, "event", "status"))
            restore_entry(mesh, event);
        else if (field_is(event, "event", "verdict") || field_is(event, "event", "withdrawal"))
            verdict = json_object_get(event, "verdict");
    }
    if (!mesh->verdict)
        mesh->verdict = verdict_decode(verdict);
}

static void restore_nodes(struct mesh *mesh)
{
    MESH_EACH_NODE(mesh, node)
        node->done = true;
    for (uint32_t i = 0; i < mesh->size; i++) {
        struct node *node = &mesh->nodes[mesh->ranks[i].node];
        struct rankvalue value = {0};

        rankmap_get(mesh->statuses, i, &value);
        /* So that the verdict on a silent node is withdrawn if the node comes back. */
        if (verdict_is(mesh->verdict, VERDICT_NODE_LOSS) && value.status == STATUS_TIMEOUT &&
            !value.message)
            node->liveness = NODE_LOST;
        node->done = node->done && status_is_final(value.status);
        node->joined = node->joined || mesh->ranks[i].pid ||
                       (value.status != STATUS_NOT_EXIST && value.status != STATUS_UNKNOWN);
    }
}

void takeover_restore_meshes(struct controller *controller)
{
    json_t *stored;
    size_t i;

    controller->mesh_count =
        (uint32_t)json_integer_value(journal_earlier(controller, "mesh_count"));
    json_array_foreach(journal_earlier(controller, "meshes"), i, stored)
        restore_mesh(controller, (uint32_t)field_number(stored, "id"),
                     json_object_get(stored, "view"));
    for (struct mesh *mesh = controller->meshes; mesh; mesh = mesh->next) {
        replay_events(mesh);
        restore_nodes(mesh);
        attempt_begin(mesh);
        mesh_touch(mesh);
    }
}
