/* SPDX-License-Identifier: GPL-2.0-or-later */
/* `smesh update`: changes a live mesh's policy. */
#include "common/os/clock.h"
#include "plugin/controller/journal.h"

/* Restarts and respawns are arranged at the launch, by a launcher or the ranks' supervisors. */
static int check(const struct mesh *mesh, const struct settings *wanted, enum setting setting,
                 struct error *error)
{
    const struct setting_info *info = setting_info(setting);

    if (!info->live)
        return error_set(error, "--%s cannot change while the mesh runs", info->key);
    if (setting != SETTING_ON_FAILURE && setting != SETTING_ON_HANG)
        return 0;

    const struct policy *from = settings_policy(&mesh->settings, setting);
    const struct policy *to = settings_policy(wanted, setting);
    const struct policy *fixed = to->respawns || (to->restarts && !from->respawns) ? to : from;

    if (from != to && (fixed->restarts || fixed->respawns))
        return error_set(error,
                         "--%s cannot change to or from %s while the mesh runs: give it to srun",
                         info->key, fixed->name);
    return 0;
}

static void announce(struct mesh *mesh, const json_t *changed)
{
    struct text encoded = {0};
    struct text words = {0};
    const char *key;
    json_t *value;

    json_object_foreach((json_t *)changed, key, value)
        text_add_item(&words, " ", "%s=%s", key, json_string_value(value));
    settings_encode(&mesh->settings, &encoded);
    mesh_broadcast(mesh, MESSAGE_PACK(settings, .settings = text_string(&encoded)));
    journal_event(mesh->controller, mesh,
                  json_pack("{ss ss}", "event", "update", "text", text_string(&words)));
    journal_mesh_now(mesh);
    mesh_touch(mesh);
    text_clear(&encoded);
    text_clear(&words);
}

static json_t *apply(struct mesh *mesh, const struct settings *wanted, struct error *error)
{
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (wanted->text[setting] && check(mesh, wanted, setting, error) < 0)
            return NULL;
    }

    json_t *changed = json_object();

    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (!wanted->text[setting] ||
            settings_number(wanted, setting) == settings_number(&mesh->settings, setting))
            continue;
        settings_set(&mesh->settings, setting, wanted->text[setting], ORIGIN_FLAG, NULL);
        json_object_set_new(changed, setting_info(setting)->key,
                            json_string(wanted->text[setting]));
        /* The agents have not yet been sending heartbeats as often as a shorter time needs. */
        for (uint32_t i = 0; setting == SETTING_LOST && i < mesh->node_count; i++)
            mesh->nodes[i].last_heard = clock_steady();
    }
    if (json_object_size(changed) > 0)
        announce(mesh, changed);
    return MESSAGE_PACK(updated, .name = mesh->name, .changed = changed);
}

static json_t *handle_update(struct controller *controller, struct peer *peer,
                             const union message *message, struct error *error)
{
    struct mesh *mesh = mesh_choose(controller, message->update.name, error);
    struct settings wanted = {0};
    json_t *reply = NULL;

    if (mesh && mesh->passive)
        error_set(error, "mesh %s only records statuses: start it with --mesh to give it a policy",
                  mesh->name);
    else if (mesh && settings_decode(&wanted, message->update.settings, error) == 0)
        reply = apply(mesh, &wanted, error);
    settings_clear(&wanted);
    return reply;
}

const struct service update_service = {
    .requests = (const struct request_handler[]){{&msg_update, handle_update}, {0}}};
