/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The requests by which smesh reads a job. */
#include <stdlib.h>
#include <string.h>

#include "common/wire/field.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/peer.h"
#include "plugin/controller/registry.h"
#include "plugin/controller/view.h"
#include "plugin/controller/work_queue.h"

/* A request that needs the record, which is read on the journal's work queue. */
struct query {
    const struct record *record;
    struct pending_reply *pending;
    json_t *json; /* a copy of the request, into which the next field points */
    union message request;
    bool any_live; /* among the meshes that are wanted */
    json_t *known; /* the meshes that are in memory, by their documents' names */
    uint32_t mesh_count;
    json_t *reply;
};

static bool is_wanted(const struct query *query, const char *name)
{
    const char *wanted = query->request.status.name;

    return !wanted || !*wanted || strcmp(wanted, name) == 0;
}

static json_t *load_mesh(const struct query *query, uint32_t id)
{
    struct record_name name = record_mesh_name(id);
    json_t *known = json_object_get(query->known, name.text);

    if (!known)
        return query->record ? record_load(query->record, name.text, NULL) : NULL;
    if (!json_is_string(known))
        return json_incref(known);

    json_t *view = view_decode(json_string_value(known), false);

    if (!query->request.status.columns || !is_wanted(query, field_text(view, "name")))
        return view;
    json_decref(view);
    return view_decode(json_string_value(known), true);
}

/* With "latest", the live meshes; or if there are none, the last one. */
static void run_status(void *arg)
{
    struct query *query = arg;
    bool latest = query->request.status.latest;
    json_t *meshes = json_array();

    for (uint32_t id = query->mesh_count; id-- > 0;) {
        bool live = json_is_object(json_object_get(query->known, record_mesh_name(id).text));
        json_t *view = live || !latest || (json_array_size(meshes) == 0 && !query->any_live)
                           ? load_mesh(query, id)
                           : NULL;

        json_object_del(view, "resume");
        if (!query->request.status.columns)
            json_object_del(view, "columns");
        if (view && is_wanted(query, field_text(view, "name")))
            json_array_insert(meshes, 0, view);
        json_decref(view);
    }
    query->reply = MESSAGE_PACK(meshes, .meshes = meshes);
}

static void run_events(void *arg)
{
    struct query *query = arg;
    int64_t offset = query->request.events.offset;
    json_t *events = query->record ? record_events(query->record, &offset) : json_array();

    query->reply = MESSAGE_PACK(event_page, .events = events, .offset = offset);
}

static void end_query(void *arg)
{
    struct query *query = arg;

    pending_reply_send(query->pending, query->reply);
    json_decref(query->json);
    json_decref(query->known);
    free(query);
}

static struct query *create_query(struct controller *controller, struct peer *peer,
                                  const union message *message)
{
    struct query *query = must(malloc(sizeof(*query)));

    *query = (struct query){.record = journal_record(controller),
                            .pending = peer_defer_reply(peer),
                            .json = must(json_deep_copy(peer_message(peer))),
                            .known = json_object(),
                            .mesh_count = controller->mesh_count};
    message_unpack(message->type, query->json, &query->request, NULL);
    return query;
}

static json_t *handle_status(struct controller *controller, struct peer *peer,
                             const union message *message, struct error *error)
{
    struct query *query = create_query(controller, peer, message);
    enum view_depth least = message->status.brief ? VIEW_BRIEF : VIEW_MESH;
    enum view_depth depth = message->status.columns ? VIEW_LONG : least;
    const char *name;
    json_t *closed;

    json_object_foreach((json_t *)registry_recent(controller), name, closed)
        json_object_set(query->known, name, json_object_get(closed, "text"));
    for (const struct mesh *mesh = controller->meshes; mesh; mesh = mesh->next) {
        bool wanted = is_wanted(query, mesh->name);

        json_object_set_new(query->known, record_mesh_name(mesh->id).text,
                            wanted ? view_of_mesh(mesh, depth) : json_object());
        query->any_live |= wanted;
    }
    /* What memory alone can answer does not wait for a slow file system. */
    if (json_object_size(query->known) == query->mesh_count ||
        (query->any_live && message->status.latest)) {
        run_status(query);
        end_query(query);
    } else {
        work_queue_add(journal_queue(controller), run_status, end_query, query);
    }
    return REPLY_LATER;
}

static json_t *handle_events(struct controller *controller, struct peer *peer,
                             const union message *message, struct error *error)
{
    work_queue_add(journal_queue(controller), run_events, end_query,
                   create_query(controller, peer, message));
    return REPLY_LATER;
}

const struct service queries_service = {
    .requests = (const struct request_handler[]){{&msg_status, handle_status},
                                                 {&msg_events, handle_events},
                                                 {0}},
};
