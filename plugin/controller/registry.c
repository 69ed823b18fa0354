/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/registry.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/wire/field.h"
#include "plugin/controller/comment.h"
#include "plugin/controller/finish.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/judge.h"
#include "plugin/controller/peer.h"
#include "plugin/controller/pool/strays.h"
#include "plugin/controller/view.h"

#define RECENT_MAX 16

/* How long a keeper or launcher that has hung up is given to come back. */
#define RETURN_TIMEOUT (5 * SECOND)

/* A launcher that holds a mesh, which may not have been opened yet. */
struct hold {
    char token[MESH_TOKEN_SIZE];
    struct peer *peer;
    struct hold *next;
};

/* A request that is answered when its mesh's attempt has ended and is stored. */
struct wait {
    struct controller *controller;
    struct mesh *mesh;
    struct promise *promise;
    bool wants_view;
    bool may_end_job;
    json_t *reply;
    struct wait *next;
};

struct registry {
    struct hold *holds;
    struct wait *waits;
    json_t *recent;
    struct event *review;
};

static void on_stored(void *arg)
{
    struct wait *wait = arg;

    promise_keep(wait->promise, wait->reply);
    free(wait);
}

static void on_written(bool written, void *arg)
{
    journal_flush(((struct wait *)arg)->controller, on_stored, arg);
}

/* A batch job asks for its last Comment itself. Any other may end as soon as it has this reply. */
static void answer(struct wait *wait)
{
    struct controller *controller = wait->controller;

    if (wait->may_end_job && controller->lone)
        comment_flush(controller, on_written, wait);
    else if (wait->may_end_job && !controller->job.batch && !controller->meshes)
        comment_settle(controller, on_written, wait);
    else
        on_written(false, wait);
}

/* Moves the waits of `mesh` to `due`, with their replies. */
static void collect_waits(struct mesh *mesh, struct wait **due)
{
    struct registry *registry = mesh->controller->registry;
    struct wait *wait;
    struct wait *next;

    LL_FOREACH_SAFE(registry->waits, wait, next) {
        if (wait->mesh != mesh)
            continue;
        judge_speak(mesh);
        wait->reply =
            json_pack("{sI so*}", "exit_code", (json_int_t)field_number(mesh->abort, "exit_code"),
                      "mesh", wait->wants_view ? view_of_mesh(mesh, VIEW_MESH) : NULL);
        wait->may_end_job = !mesh->launcher_awaited;
        LL_DELETE(registry->waits, wait);
        LL_PREPEND(*due, wait);
    }
}

static void answer_all(struct wait *due)
{
    struct wait *wait;
    struct wait *next;

    LL_FOREACH_SAFE(due, wait, next)
        answer(wait);
}

/* As text, which takes a tenth of the memory. */
static void remember(struct registry *registry, const struct mesh *mesh, const char *text)
{
    json_object_set_new(registry->recent, record_mesh_name(mesh->id).text,
                        json_pack("{ss ss}", "token", mesh->token, "text", text));
    if (json_object_size(registry->recent) > RECENT_MAX)
        json_object_del(registry->recent, json_object_iter_key(json_object_iter(registry->recent)));
}

void registry_close(struct mesh *mesh)
{
    struct controller *controller = mesh->controller;
    struct wait *due = NULL;

    mesh->launcher_awaited = false;
    judge_speak(mesh);
    SERVICES_CALL(mesh_closed, mesh);
    journal_event(controller, mesh,
                  json_pack("{ss ss}", "event", "close", "state", mesh_state(mesh)));

    char *text = journal_mesh_last(mesh);

    remember(controller->registry, mesh, text);
    free(text);
    collect_waits(mesh, &due);
    mesh_destroy(mesh);
    answer_all(due);
}

const json_t *registry_recent(const struct controller *controller)
{
    return controller->registry->recent;
}

static void review_mesh(struct mesh *mesh)
{
    struct registry *registry = mesh->controller->registry;
    bool absent =
        (mesh->keeper_awaited && !mesh->keeper) || (mesh->launcher_awaited && !mesh->launcher);
    struct wait *due = NULL;

    if (absent && clock_steady() - mesh->deserted < RETURN_TIMEOUT) {
        timer_arm_once(registry->review, SECOND);
    } else if (absent) {
        mesh->keeper_awaited = mesh->keeper_awaited && mesh->keeper;
        mesh->launcher_awaited = mesh->launcher_awaited && mesh->launcher;
    }
    if (!mesh->ended)
        return;
    if (!mesh->keeper_awaited && !mesh->launcher_awaited) {
        registry_close(mesh);
        return;
    }
    collect_waits(mesh, &due);
    if (due)
        journal_mesh_now(mesh);
    answer_all(due);
}

static void on_review(evutil_socket_t fd, short what, void *arg)
{
    struct controller *controller = arg;
    struct mesh *mesh;
    struct mesh *next;

    DL_FOREACH_SAFE(controller->meshes, mesh, next)
        review_mesh(mesh);
}

void registry_review(struct controller *controller)
{
    timer_arm(controller->registry->review, 0);
}

static json_t *await_end(struct mesh *mesh, struct peer *peer, bool wants_view)
{
    struct wait *wait = malloc(sizeof(*wait));

    if (!wait)
        return NULL;
    *wait = (struct wait){.controller = mesh->controller,
                          .mesh = mesh,
                          .promise = peer_promise(peer),
                          .wants_view = wants_view};
    LL_PREPEND(mesh->controller->registry->waits, wait);
    finish_begin(mesh);
    registry_review(mesh->controller);
    return REPLY_LATER;
}

/* A name that was typed for this srun is refused if it is live. Any other must not break a script.
 */
static int choose_name(struct mesh *mesh, uint32_t step, struct error *error)
{
    const char *wanted = settings_text(&mesh->settings, SETTING_NAME);
    char name[MESH_NAME_SIZE];

    if (wanted)
        snprintf(name, sizeof(name), "%s", wanted);
    else
        snprintf(name, sizeof(name), "%u", step);
    if (!mesh_find(mesh->controller, name))
        snprintf(mesh->name, sizeof(mesh->name), "%s", name);
    else if (mesh->settings.origin[SETTING_NAME] != ORIGIN_FLAG)
        snprintf(mesh->name, sizeof(mesh->name), "%s.%u", name, step);
    else
        return error_set(
            error, "--mesh=%s is live in job %s already: choose another name, or stop it first",
            name, mesh->controller->job.label);
    return 0;
}

static struct mesh *create(struct controller *controller, const json_t *request,
                           struct error *error)
{
    struct mesh *mesh =
        mesh_create(controller, controller->mesh_count, field_text(request, "token"));
    struct hold *hold;

    if (!mesh)
        return NULL;
    if (settings_decode(&mesh->settings, field_text(request, "settings"), error) < 0 ||
        choose_name(mesh, (uint32_t)field_number(request, "step"), error) < 0) {
        mesh_destroy(mesh);
        return NULL;
    }
    controller->mesh_count++;
    mesh->passive = field_flag(request, "passive");
    mesh->launcher_awaited = field_flag(request, "launched");
    mesh->deserted = clock_steady();
    LL_FOREACH(controller->registry->holds, hold) {
        if (strcmp(hold->token, mesh->token) == 0)
            mesh->launcher = hold->peer;
    }
    return mesh;
}

static void retire_attempt(struct mesh *mesh)
{
    struct wait *due = NULL;

    finish_now(mesh, NULL);
    collect_waits(mesh, &due);
    answer_all(due);
    json_array_append_new(mesh->earlier, view_of_mesh(mesh, VIEW_ATTEMPT));
    mesh->time_lost +=
        clock_wall() -
        (mesh->verdict ? mesh->started + field_seconds(mesh->verdict, "after") : mesh->ended);
}

static int begin_attempt(struct mesh *mesh, const json_t *request, struct error *error)
{
    if (mesh->statuses)
        retire_attempt(mesh);
    if (strays_admit(mesh, error) < 0 ||
        mesh_lay_out(mesh, json_object_get(request, "layout"), error) < 0) {
        mesh_destroy(mesh);
        return -1;
    }
    mesh->attempt = (uint32_t)field_number(request, "attempt");
    mesh->step = (uint32_t)field_number(request, "step");
    journal_event(mesh->controller, mesh,
                  json_pack("{ss sI sI}", "event", "start", "size", (json_int_t)mesh->size,
                            "node_count", (json_int_t)mesh->node_count));
    SERVICES_CALL(attempt_began, mesh);
    journal_mesh_now(mesh);
    return 0;
}

static bool was_closed(const struct controller *controller, const char *token)
{
    const char *name;
    json_t *closed;

    json_object_foreach(controller->registry->recent, name, closed) {
        if (field_is(closed, "token", token))
            return true;
    }
    return false;
}

static json_t *handle_open(struct controller *controller, struct peer *peer, const json_t *request,
                           struct error *error)
{
    struct mesh *mesh = mesh_find_token(controller, field_text(request, "token"));
    int64_t attempt = field_number(request, "attempt");

    /* A keeper that comes back late must not open its attempt a second time. */
    if (mesh ? attempt < mesh->attempt : was_closed(controller, field_text(request, "token")))
        return json_pack("{ss sI}", "name", "", "epoch", (json_int_t)controller->epoch);
    if (!mesh && !(mesh = create(controller, request, error)))
        return NULL;
    mesh->keeper = peer;
    mesh->keeper_awaited = true;
    mesh->owns_job = field_flag(request, "alone");
    controller->lone = controller->lone || mesh->owns_job;
    if ((!mesh->statuses || attempt > mesh->attempt) && begin_attempt(mesh, request, error) < 0)
        return NULL;
    if (mesh->unsaid.length)
        mesh_print(mesh, text_string(&mesh->unsaid));
    text_clear(&mesh->unsaid);
    return json_pack("{ss sI}", "name", mesh->name, "epoch", (json_int_t)controller->epoch);
}

static struct mesh *attempt_of(struct controller *controller, const json_t *request)
{
    struct mesh *mesh = mesh_find_token(controller, field_text(request, "token"));

    return mesh && mesh->attempt == field_number(request, "attempt") ? mesh : NULL;
}

static json_t *handle_close(struct controller *controller, struct peer *peer, const json_t *request,
                            struct error *error)
{
    struct mesh *mesh = attempt_of(controller, request);

    if (!mesh)
        return json_object();
    mesh->keeper_awaited = false;
    return await_end(mesh, peer, false);
}

static json_t *handle_hold(struct controller *controller, struct peer *peer, const json_t *request,
                           struct error *error)
{
    struct mesh *mesh = mesh_find_token(controller, field_text(request, "token"));
    struct hold *hold = malloc(sizeof(*hold));

    if (!hold)
        return NULL;
    hold->peer = peer;
    snprintf(hold->token, sizeof(hold->token), "%s", field_text(request, "token"));
    LL_APPEND(controller->registry->holds, hold);
    if (mesh) {
        mesh->launcher = peer;
        mesh->launcher_awaited = true;
        finish_tell_launcher(mesh);
    }
    return json_object();
}

static json_t *handle_outcome(struct controller *controller, struct peer *peer,
                              const json_t *request, struct error *error)
{
    struct mesh *mesh = attempt_of(controller, request);

    return mesh ? await_end(mesh, peer, true) : json_pack("{sn}", "mesh");
}

static json_t *handle_release(struct controller *controller, struct peer *peer,
                              const json_t *request, struct error *error)
{
    struct mesh *mesh = mesh_find_token(controller, field_text(request, "token"));

    if (!mesh)
        return json_object();
    mesh->launcher_awaited = mesh->keeper_awaited = false;
    return await_end(mesh, peer, false);
}

static void peer_gone(struct controller *controller, struct peer *peer)
{
    for (struct hold **link = &controller->registry->holds; *link;) {
        struct hold *hold = *link;

        if (hold->peer == peer) {
            *link = hold->next;
            free(hold);
        } else {
            link = &hold->next;
        }
    }
    for (struct mesh *mesh = controller->meshes; mesh; mesh = mesh->next) {
        if (mesh->keeper != peer && mesh->launcher != peer)
            continue;
        mesh->keeper = mesh->keeper == peer ? NULL : mesh->keeper;
        mesh->launcher = mesh->launcher == peer ? NULL : mesh->launcher;
        mesh->deserted = clock_steady();
        registry_review(controller);
    }
}

static void attempt_began(struct mesh *mesh)
{
    mesh->deserted = clock_steady();
    registry_review(mesh->controller);
}

static int start(struct controller *controller, struct error *error)
{
    static struct registry registry;

    registry.recent = json_object();
    registry.review = evtimer_new(controller->base, on_review, controller);
    controller->registry = &registry;
    return registry.review ? 0 : error_errno(error, "cannot start the registry");
}

const struct service registry_service = {
    .requests = (const struct request_handler[]){{"open", handle_open},
                                                 {"close", handle_close},
                                                 {"hold", handle_hold},
                                                 {"outcome", handle_outcome},
                                                 {"release", handle_release},
                                                 {0}},
    .start = start,
    .attempt_began = attempt_began,
    .peer_gone = peer_gone,
};
