/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/mesh.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "common/os/clock.h"
#include "common/text/sanitize.h"
#include "common/wire/field.h"
#include "plugin/controller/peer.h"

#define LINE_SIZE 1024
#define UNPRINTED_MAX 16384

struct mesh *mesh_create(struct controller *controller, uint32_t id, const char *token)
{
    struct mesh *mesh = must(malloc(sizeof(*mesh)));

    *mesh = (struct mesh){.controller = controller, .id = id, .earlier_attempts = json_array()};
    snprintf(mesh->token, sizeof(mesh->token), "%s", token);
    DL_APPEND(controller->meshes, mesh);
    return mesh;
}

static void free_layout(struct mesh *mesh)
{
    MESH_EACH_NODE(mesh, node) {
        if (node->agent)
            peer_bind(node->agent, NULL, NULL);
        free(node->name);
        rankset_clear(&node->ranks);
    }
    for (uint32_t i = 0; mesh->ranks && i < mesh->size; i++)
        free(mesh->ranks[i].progress);
    free(mesh->nodes);
    free(mesh->ranks);
    rankmap_destroy(mesh->statuses);
    json_decref(mesh->node_index);
    mesh->nodes = NULL;
    mesh->ranks = NULL;
    mesh->statuses = NULL;
    mesh->node_index = NULL;
    mesh->size = mesh->node_count = 0;
}

void mesh_destroy(struct mesh *mesh)
{
    free_layout(mesh);
    DL_DELETE(mesh->controller->meshes, mesh);
    settings_clear(&mesh->settings);
    warnings_clear(&mesh->warnings);
    text_clear(&mesh->unprinted);
    json_decref(mesh->earlier_attempts);
    free(mesh);
}

static int read_nodes(struct mesh *mesh, const json_t *layout, struct error *error)
{
    struct rankset all = {0};
    uint64_t total = 0;
    const char *name;
    json_t *ranks;
    int result = 0;

    json_object_foreach((json_t *)layout, name, ranks) {
        struct node *node = &mesh->nodes[mesh->node_count];

        json_object_set_new(mesh->node_index, name, json_integer(mesh->node_count++));
        *node = (struct node){.name = strdup(name), .last_heard = clock_steady()};
        if (!node->name || !json_is_string(ranks) ||
            rankset_parse(&node->ranks, json_string_value(ranks), NULL) < 0 ||
            rankset_add_set(&all, &node->ranks) < 0)
            result = -1;
        total += rankset_size(&node->ranks);
    }
    if (result < 0 || all.count != 1 || all.ranges[0].first != 0 || rankset_size(&all) != total)
        result = error_set(error, "the step's layout does not give each rank one node");
    else if (total > MESH_SIZE_MAX)
        result = error_set(error,
                           "a mesh has at most %u ranks, and this step has %u: split the step, or "
                           "run it with --no-mesh",
                           MESH_SIZE_MAX, (uint32_t)total);
    else
        mesh->size = (uint32_t)total;
    rankset_clear(&all);
    return result;
}

int mesh_lay_out(struct mesh *mesh, const json_t *layout, struct error *error)
{
    free_layout(mesh);
    mesh->started = clock_wall();
    mesh->node_index = json_object();
    mesh->nodes = calloc(json_object_size(layout) + 1, sizeof(*mesh->nodes));
    if (!mesh->nodes || read_nodes(mesh, layout, error) < 0)
        return -1;
    mesh->ranks = calloc(mesh->size, sizeof(*mesh->ranks));
    if (!mesh->ranks || !(mesh->statuses = rankmap_create()))
        return error_errno(error, "cannot track %u ranks", mesh->size);
    for (uint32_t i = 0; i < mesh->node_count; i++) {
        const struct rankset *ranks = &mesh->nodes[i].ranks;

        for (uint32_t r = rankset_next(ranks, 0); r != RANK_NONE; r = rankset_next(ranks, r + 1))
            mesh->ranks[r].node = i;
    }
    return rankmap_set(mesh->statuses, 0, mesh->size - 1,
                       &(struct rankvalue){STATUS_NOT_EXIST, NULL, 0}, error);
}

struct mesh *mesh_find(const struct controller *controller, const char *name)
{
    struct mesh *mesh = controller->meshes;

    while (mesh && strcmp(mesh->name, name) != 0)
        mesh = mesh->next;
    return mesh;
}

struct mesh *mesh_find_token(const struct controller *controller, const char *token)
{
    struct mesh *mesh = controller->meshes;

    while (mesh && strcmp(mesh->token, token) != 0)
        mesh = mesh->next;
    return mesh;
}

struct node *mesh_find_node(const struct mesh *mesh, const char *name)
{
    return json_object_get(mesh->node_index, name)
               ? &mesh->nodes[field_number(mesh->node_index, name)]
               : NULL;
}

struct mesh *mesh_choose(const struct controller *controller, const char *name, struct error *error)
{
    const char *job = controller->job.label;
    bool named = name && *name;
    struct mesh *mesh = named ? mesh_find(controller, name) : controller->meshes;

    if (!mesh)
        error_set(error, "job %s has no live mesh%s%s: see `smesh list %s`", job,
                  named ? " named " : "", SANITIZED(name, MESH_NAME_SIZE), job);
    if (mesh && !named && mesh->next) {
        error_set(error, "job %s has several live meshes: choose one with --name", job);
        return NULL;
    }
    return mesh;
}

enum status mesh_status(const struct mesh *mesh, uint32_t rank)
{
    struct rankvalue value = {0};

    rankmap_get(mesh->statuses, rank, &value);
    return value.status;
}

uint32_t mesh_live_count(const struct mesh *mesh)
{
    return mesh->size - rankmap_count(mesh->statuses, STATUS_STOPPED) -
           rankmap_count(mesh->statuses, STATUS_FAILED);
}

struct rankset mesh_stopped_ranks(const struct mesh *mesh)
{
    struct rankset stopped = {0};
    struct rankrun run;

    for (uint32_t r = 0; rankmap_next_run(mesh->statuses, r, &run); r = run.last + 1) {
        if (run.value.message &&
            (run.value.status == STATUS_STOPPING || run.value.status == STATUS_STOPPED))
            rankset_add(&stopped, run.first, run.last);
    }
    return stopped;
}

struct rankset mesh_finished_ranks(const struct mesh *mesh)
{
    struct rankset finished = {0};
    struct rankrun run;

    for (uint32_t r = 0; rankmap_next_run(mesh->statuses, r, &run); r = run.last + 1) {
        if (run.value.status == STATUS_STOPPED && !run.value.message)
            rankset_add(&finished, run.first, run.last);
    }
    return finished;
}

const char *mesh_state_name(const struct mesh *mesh)
{
    if (mesh->state != ATTEMPT_ENDED)
        return "running";
    return mesh->abort.by ? "aborted" : "finished";
}

int64_t mesh_age(const struct mesh *mesh)
{
    return clock_wall() - mesh->started;
}

void mesh_list_nodes(const struct mesh *mesh, enum liveness liveness, struct text *names,
                     struct rankset *ranks)
{
    MESH_EACH_NODE(mesh, node) {
        if (node->liveness != liveness)
            continue;
        text_add_item(names, ",", "%s", node->name);
        for (uint32_t r = rankset_next(&node->ranks, 0); ranks && r != RANK_NONE;
             r = rankset_next(&node->ranks, r + 1)) {
            if (!status_is_final(mesh_status(mesh, r)))
                rankset_add(ranks, r, r);
        }
    }
}

void mesh_name_nodes(const struct mesh *mesh, const struct rankset *ranks, struct text *names)
{
    bool *used = must(calloc(mesh->node_count + 1, sizeof(*used)));

    for (uint32_t r = rankset_next(ranks, 0); r < mesh->size; r = rankset_next(ranks, r + 1))
        used[mesh->ranks[r].node] = true;
    for (uint32_t i = 0; i < mesh->node_count; i++) {
        if (used[i])
            text_add_item(names, ",", "%s", mesh->nodes[i].name);
    }
    free(used);
}

static void announce_change(const struct rankvalue *value, const struct rankset *ranks, void *arg)
{
    struct mesh *mesh = arg;

    SERVICES_CALL(mesh->controller, ranks_changed, mesh, ranks, value);
}

void mesh_apply(struct mesh *mesh, const struct rankmap *changes)
{
    struct rankmap *accepted = must(rankmap_create());
    struct rankrun run;

    for (uint32_t next = 0; rankmap_next_run(changes, next, &run); next = run.last + 1) {
        for (uint32_t rank = run.first; rank <= run.last && rank < mesh->size; rank++) {
            enum status now = mesh_status(mesh, rank);

            if (now != run.value.status && status_may_follow(now, run.value.status, mesh->abort.by))
                rankmap_set(accepted, rank, rank, &run.value, NULL);
        }
    }
    if (rankmap_next_rank(accepted, 0) != RANK_NONE &&
        rankmap_overlay(mesh->statuses, accepted, NULL) == 0) {
        rankmap_invert(accepted, announce_change, mesh);
        mesh_touch(mesh);
    }
    rankmap_destroy(accepted);
}

void mesh_mark(struct mesh *mesh, const struct rankset *ranks, const struct rankvalue *value)
{
    struct rankmap *changes = must(rankmap_create());

    for (size_t i = 0; i < ranks->count; i++)
        rankmap_set(changes, ranks->ranges[i].first, ranks->ranges[i].last, value, NULL);
    mesh_apply(mesh, changes);
    rankmap_destroy(changes);
}

void mesh_respawn_rank(struct mesh *mesh, uint32_t rank, uint32_t incarnation)
{
    struct rankvalue value = {.status = STATUS_INITIALIZING};
    struct rankset one = {&(struct rankrange){rank, rank}, 1, 1};

    free(mesh->ranks[rank].progress);
    mesh->ranks[rank] = (struct rank){.node = mesh->ranks[rank].node, .incarnation = incarnation};
    rankmap_set(mesh->statuses, rank, rank, &value, NULL);
    announce_change(&value, &one, mesh);
}

void mesh_touch(struct mesh *mesh)
{
    SERVICES_CALL(mesh->controller, mesh_changed, mesh);
}

void mesh_broadcast(struct mesh *mesh, json_t *message)
{
    MESH_EACH_NODE(mesh, node) {
        if (node->agent)
            peer_send(node->agent, json_incref(message));
    }
    json_decref(message);
}

void mesh_print_lines(struct mesh *mesh, const char *lines)
{
    if (mesh->srun)
        peer_send(mesh->srun, MESSAGE_PACK(print, .text = lines));
    else if (mesh->unprinted.length < UNPRINTED_MAX)
        text_add(&mesh->unprinted, "%s", lines);
}

__attribute__((format(printf, 3, 0))) static void print_line(struct mesh *mesh, bool warning,
                                                             const char *format, va_list args)
{
    char raw[LINE_SIZE];
    char line[LINE_SIZE + MESH_NAME_SIZE + 8];

    vsnprintf(raw, sizeof(raw), format, args);

    const char *clean = SANITIZED(raw, LINE_SIZE);

    snprintf(line, sizeof(line), "mesh %s: %s\n", mesh->name, clean);
    /* Nobody asked for a passive mesh, so it prints nothing. */
    if (!mesh->passive)
        mesh_print_lines(mesh, line);
    if (warning) {
        warnings_add(&mesh->warnings, clean);
        SERVICES_CALL(mesh->controller, mesh_warned, mesh, clean);
    }
}

void mesh_print(struct mesh *mesh, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    print_line(mesh, false, format, args);
    va_end(args);
}

void mesh_warn(struct mesh *mesh, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    print_line(mesh, true, format, args);
    va_end(args);
}
