/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/registry.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/wire/field.h"
#include "plugin/controller/attempt.h"
#include "plugin/controller/comment.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/peer.h"
#include "plugin/controller/verdict_printer.h"
#include "plugin/controller/view.h"

#define RECENT_MAX 16

/* How long srun's helper or a launcher has to reconnect after it has hung up. */
#define RETURN_TIMEOUT (5 * SECOND)

/* A launcher that holds a mesh, which may not have been opened yet. */
struct hold {
    char token[MESH_TOKEN_SIZE];
    struct peer *peer;
    struct hold *prev, *next;
};

/* A request that is answered when its mesh's attempt has ended and is stored. */
struct wait {
    struct controller *controller;
    struct mesh *mesh;
    struct pending_reply *pending;
    bool wants_view;
    bool may_end_job;
    json_t *reply;
    struct wait *next;
};

struct registry {
    struct hold *holds;
    struct wait *waits;
    json_t *recent;
    json_t *closed_steps; /* by earlier controllers, which store no closed mesh's token */
    struct event *review;
};

static void on_stored(void *arg)
{
    struct wait *wait = arg;

    pending_reply_send(wait->pending, wait->reply);
    free(wait);
}

static void on_written(bool written, void *arg)
{
    journal_flush(((struct wait *)arg)->controller, on_stored, arg);
}

/* A batch job asks for its last Comment itself. Any other job may end as soon as this reply is
 * sent. */
static void answer(struct wait *wait)
{
    struct controller *controller = wait->controller;

    if (wait->may_end_job && controller->single_srun)
        comment_flush(controller, on_written, wait);
    else if (wait->may_end_job && !controller->job.batch && !controller->meshes)
        comment_write_at_end(controller, on_written, wait);
    else
        on_written(false, wait);
}

/* Unlists the waits of `mesh`, and returns them with their replies filled in. */
static struct wait *collect_waits(struct mesh *mesh)
{
    struct registry *registry = mesh->controller->registry;
    struct wait *due = NULL, *wait, *next;

    LL_FOREACH_SAFE(registry->waits, wait, next) {
        if (wait->mesh != mesh)
            continue;
        verdict_printer_flush(mesh);
        wait->reply = MESSAGE_PACK(closed, .exit_code = mesh->abort.exit_code,
                                   .mesh = wait->wants_view ? view_of_mesh(mesh, VIEW_MESH) : NULL);
        wait->may_end_job = !mesh->launcher_awaited;
        LL_DELETE(registry->waits, wait);
        LL_PREPEND(due, wait);
    }
    return due;
}

static void answer_all(struct wait *due)
{
    struct wait *wait, *next;

    LL_FOREACH_SAFE(due, wait, next)
        answer(wait);
}

/* A closed mesh is kept as text, which takes a tenth of the memory of parsed JSON. */
static void add_recent(struct registry *registry, const struct mesh *mesh, const char *text)
{
    json_object_set_new(registry->recent, record_mesh_name(mesh->id).text,
                        json_pack("{ss ss}", "token", mesh->token, "text", text));
    if (json_object_size(registry->recent) > RECENT_MAX)
        json_object_del(registry->recent, json_object_iter_key(json_object_iter(registry->recent)));
}

void registry_close(struct mesh *mesh)
{
    struct controller *controller = mesh->controller;

    mesh->launcher_awaited = false;
    verdict_printer_flush(mesh);
    SERVICES_CALL(controller, mesh_closed, mesh);
    journal_event(controller, mesh,
                  json_pack("{ss ss}", "event", "close", "state", mesh_state_name(mesh)));

    char *text = journal_mesh_last(mesh);
    struct wait *due = collect_waits(mesh);

    add_recent(controller->registry, mesh, text);
    free(text);
    attempt_free(mesh);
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
        (mesh->srun_awaited && !mesh->srun) || (mesh->launcher_awaited && !mesh->launcher);

    if (absent && clock_steady() - mesh->disconnected < RETURN_TIMEOUT) {
        timer_arm_once(registry->review, SECOND);
    } else if (absent) {
        mesh->srun_awaited = mesh->srun_awaited && mesh->srun;
        mesh->launcher_awaited = mesh->launcher_awaited && mesh->launcher;
    }
    if (!attempt_has_ended(mesh))
        return;
    if (!mesh->srun_awaited && !mesh->launcher_awaited) {
        registry_close(mesh);
        return;
    }

    struct wait *due = collect_waits(mesh);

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

/* Reviews the meshes from the event loop, so that none is freed under the caller. */
static void review_soon(struct controller *controller)
{
    timer_arm(controller->registry->review, 0);
}

static json_t *await_end(struct mesh *mesh, struct peer *peer, bool wants_view)
{
    struct wait *wait = must(malloc(sizeof(*wait)));

    *wait = (struct wait){.controller = mesh->controller,
                          .mesh = mesh,
                          .pending = peer_defer_reply(peer),
                          .wants_view = wants_view};
    LL_PREPEND(mesh->controller->registry->waits, wait);
    attempt_srun_exited(mesh);
    review_soon(mesh->controller);
    return REPLY_LATER;
}

/* A name in use is refused if it was given as a flag. An inherited name must not break a script,
 * and gets a suffix. */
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

static struct mesh *open_mesh(struct controller *controller, const struct msg_open *request,
                              struct error *error)
{
    struct mesh *mesh = mesh_create(controller, controller->mesh_count, request->token);
    struct hold *hold;

    if (settings_decode(&mesh->settings, request->settings, error) < 0 ||
        choose_name(mesh, (uint32_t)request->step, error) < 0) {
        mesh_destroy(mesh);
        return NULL;
    }
    controller->mesh_count++;
    mesh->passive = request->passive;
    mesh->launcher_awaited = request->launched;
    DL_FOREACH(controller->registry->holds, hold) {
        if (strcmp(hold->token, mesh->token) == 0)
            mesh->launcher = hold->peer;
    }
    return mesh;
}

static void retire_attempt(struct mesh *mesh)
{
    attempt_end_now(mesh);
    answer_all(collect_waits(mesh));
    json_array_append_new(mesh->earlier_attempts, view_of_mesh(mesh, VIEW_ATTEMPT));
    mesh->time_lost +=
        clock_wall() - (mesh->verdict ? mesh->started + mesh->verdict->after : mesh->ended);
    attempt_free(mesh);
}

static int admit(const struct mesh *mesh, struct error *error)
{
    SERVICES_EACH(mesh->controller, service) {
        if (service->attempt_admit && service->attempt_admit(mesh, error) < 0)
            return -1;
    }
    return 0;
}

static int open_attempt(struct mesh *mesh, const struct msg_open *request, struct error *error)
{
    if (mesh->state != ATTEMPT_NONE)
        retire_attempt(mesh);
    if (admit(mesh, error) < 0 || mesh_lay_out(mesh, request->layout, error) < 0) {
        mesh_destroy(mesh);
        return -1;
    }
    mesh->attempt = (uint32_t)request->attempt;
    mesh->step = (uint32_t)request->step;
    journal_event(mesh->controller, mesh,
                  json_pack("{ss sI sI}", "event", "start", "size", (json_int_t)mesh->size,
                            "node_count", (json_int_t)mesh->node_count));
    attempt_begin(mesh);
    journal_mesh_now(mesh);
    return 0;
}

static bool was_closed(const struct registry *registry, const struct msg_open *request)
{
    const char *name;
    json_t *closed;
    size_t i;

    json_object_foreach(registry->recent, name, closed) {
        if (field_is(closed, "token", request->token))
            return true;
    }
    json_array_foreach(registry->closed_steps, i, closed) {
        if (json_integer_value(closed) == request->step)
            return true;
    }
    return false;
}

static json_t *handle_open(struct controller *controller, struct peer *peer,
                           const union message *message, struct error *error)
{
    const struct msg_open *request = &message->open;
    struct mesh *mesh = mesh_find_token(controller, request->token);

    /* A helper that reconnects late must not open its attempt a second time. */
    if (mesh ? request->attempt < mesh->attempt : was_closed(controller->registry, request))
        return MESSAGE_PACK(opened, .name = "", .epoch = controller->epoch);
    if (!mesh && !(mesh = open_mesh(controller, request, error)))
        return NULL;
    mesh->srun = peer;
    mesh->srun_awaited = true;
    mesh->owns_job = request->owns_job;
    controller->single_srun |= mesh->owns_job;
    if ((mesh->state == ATTEMPT_NONE || request->attempt > mesh->attempt) &&
        open_attempt(mesh, request, error) < 0)
        return NULL;
    if (mesh->unprinted.length)
        mesh_print_lines(mesh, text_string(&mesh->unprinted));
    text_clear(&mesh->unprinted);
    return MESSAGE_PACK(opened, .name = mesh->name, .epoch = controller->epoch);
}

static json_t *handle_close(struct controller *controller, struct peer *peer,
                            const union message *message, struct error *error)
{
    struct mesh *mesh = mesh_find_token(controller, message->close.token);

    if (!mesh || mesh->attempt != message->close.attempt)
        return MESSAGE_PACK(closed);
    mesh->srun_awaited = false;
    return await_end(mesh, peer, false);
}

static void notify_launcher(struct mesh *mesh)
{
    if (mesh->launcher && mesh->abort.by)
        peer_send(mesh->launcher, MESSAGE_PACK(aborted, .attempt = mesh->attempt,
                                               .mesh = view_of_mesh(mesh, VIEW_MESH)));
}

static json_t *handle_hold(struct controller *controller, struct peer *peer,
                           const union message *message, struct error *error)
{
    struct mesh *mesh = mesh_find_token(controller, message->hold.token);
    struct hold *hold = must(malloc(sizeof(*hold)));

    hold->peer = peer;
    snprintf(hold->token, sizeof(hold->token), "%s", message->hold.token);
    DL_APPEND(controller->registry->holds, hold);
    if (mesh) {
        mesh->launcher = peer;
        mesh->launcher_awaited = true;
        notify_launcher(mesh);
    }
    return json_object();
}

static json_t *handle_outcome(struct controller *controller, struct peer *peer,
                              const union message *message, struct error *error)
{
    struct mesh *mesh = mesh_find_token(controller, message->outcome.token);

    if (!mesh || mesh->attempt != message->outcome.attempt)
        return MESSAGE_PACK(closed);
    return await_end(mesh, peer, true);
}

static json_t *handle_release(struct controller *controller, struct peer *peer,
                              const union message *message, struct error *error)
{
    struct mesh *mesh = mesh_find_token(controller, message->release.token);

    if (!mesh)
        return MESSAGE_PACK(closed);
    mesh->launcher_awaited = mesh->srun_awaited = false;
    return await_end(mesh, peer, false);
}

static void peer_gone(struct controller *controller, struct peer *peer)
{
    struct hold *hold, *next;

    DL_FOREACH_SAFE(controller->registry->holds, hold, next) {
        if (hold->peer == peer) {
            DL_DELETE(controller->registry->holds, hold);
            free(hold);
        }
    }
    for (struct mesh *mesh = controller->meshes; mesh; mesh = mesh->next) {
        if (mesh->srun != peer && mesh->launcher != peer)
            continue;
        mesh->srun = mesh->srun == peer ? NULL : mesh->srun;
        mesh->launcher = mesh->launcher == peer ? NULL : mesh->launcher;
        mesh->disconnected = clock_steady();
        review_soon(controller);
    }
}

static void attempt_began(struct mesh *mesh)
{
    mesh->disconnected = clock_steady();
    review_soon(mesh->controller);
}

static void attempt_ended(struct mesh *mesh)
{
    notify_launcher(mesh);
    review_soon(mesh->controller);
}

static int start(struct controller *controller, struct error *error)
{
    struct registry *registry = must(calloc(1, sizeof(*registry)));

    registry->recent = json_object();
    registry->closed_steps = json_incref(journal_earlier(controller, "closed_steps"));
    registry->review = must(evtimer_new(controller->base, on_review, controller));
    controller->registry = registry;
    return 0;
}

const struct service registry_service = {
    .requests = (const struct request_handler[]){{&msg_open, handle_open},
                                                 {&msg_close, handle_close},
                                                 {&msg_hold, handle_hold},
                                                 {&msg_outcome, handle_outcome},
                                                 {&msg_release, handle_release},
                                                 {0}},
    .start = start,
    .attempt_began = attempt_began,
    .attempt_aborted = notify_launcher,
    .attempt_ended = attempt_ended,
    .peer_gone = peer_gone,
};
