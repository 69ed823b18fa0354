/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/peer.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/text/sanitize.h"
#include "common/wire/link.h"
#include "common/wire/ports.h"
#include "common/wire/tcp.h"
#include "plugin/controller/mesh.h"
#include "plugin/slurm/conf.h"

#define HANDSHAKE_TIMEOUT (10 * SECOND)
#define UNAUTHENTICATED_MAX 16384
#define ACCEPTS_AT_ONCE 1024
#define SPARE_DESCRIPTORS 32
#define CLIENT_DESCRIPTORS 64 /* that agents leave for srun and smesh */
#define TOO_LARGE "the answer would be over 64 MiB: choose a mesh with --name, or leave out --long"

struct server {
    struct auth_context auth;
    struct event *listener;
    struct event *accept_pause;
    struct peer *unauthenticated; /* not authenticated yet, oldest first */
    size_t unauthenticated_count;
    int peer_count;
    int peers_max;
    int agent_count;
};

struct peer {
    struct controller *controller;
    struct link *link;
    struct mesh *mesh; /* if it is an agent */
    struct node *node;
    struct pending_reply *pending;
    const json_t *message; /* while it is being handled */
    int64_t last_heard;
    bool authenticated;
    bool dismissed;
    struct peer *prev, *next;
};

struct pending_reply {
    struct peer *peer;
};

static void unlist_unauthenticated(struct peer *peer)
{
    struct server *server = peer->controller->server;

    DL_DELETE(server->unauthenticated, peer);
    server->unauthenticated_count--;
}

static void destroy(struct peer *peer)
{
    if (peer->node) {
        peer->node->agent = NULL;
        peer->node->last_heard = MAX(peer->node->last_heard, peer->last_heard);
        peer->controller->server->agent_count--;
    }
    if (peer->pending)
        peer->pending->peer = NULL;
    if (peer->authenticated)
        SERVICES_CALL(peer->controller, peer_gone, peer->controller, peer);
    else
        unlist_unauthenticated(peer);
    peer->controller->server->peer_count--;
    link_destroy(peer->link);
    free(peer);
}

void peer_send(struct peer *peer, json_t *message)
{
    if (message)
        link_send(peer->link, message);
    json_decref(message);
}

void peer_reply(struct peer *peer, json_t *reply)
{
    if (!peer->node)
        json_object_set_new(reply, "type", json_string(msg_refusal.name));
    if (reply && !link_try_send(peer->link, reply))
        peer_send(peer, MESSAGE_PACK(refusal, .error = TOO_LARGE));
    json_decref(reply);
}

void peer_refuse(struct peer *peer, const char *error)
{
    peer_send(peer, MESSAGE_PACK(refusal, .error = SANITIZED(error, sizeof(struct error))));
}

const json_t *peer_message(const struct peer *peer)
{
    return peer->message;
}

struct pending_reply *peer_defer_reply(struct peer *peer)
{
    if (peer->pending)
        peer->pending->peer = NULL;
    peer->pending = must(malloc(sizeof(*peer->pending)));
    peer->pending->peer = peer;
    return peer->pending;
}

void pending_reply_send(struct pending_reply *pending, json_t *reply)
{
    if (pending && pending->peer) {
        pending->peer->pending = NULL;
        peer_reply(pending->peer, reply);
    } else {
        json_decref(reply);
    }
    free(pending);
}

bool peer_has_room(const struct controller *controller, int *most)
{
    *most = controller->server->peers_max - CLIENT_DESCRIPTORS;
    return controller->server->agent_count < *most;
}

void peer_bind(struct peer *peer, struct mesh *mesh, struct node *node)
{
    peer->controller->server->agent_count += (node != NULL) - (peer->node != NULL);
    if (peer->node)
        peer->node->agent = NULL;
    peer->mesh = mesh;
    peer->node = node;
    peer->dismissed = !node;
    if (node)
        node->agent = peer;
    else
        link_hang_up(peer->link);
}

int64_t peer_last_heard(const struct peer *peer)
{
    return peer->last_heard;
}

static void dispatch_report(struct peer *peer, const json_t *json)
{
    union message message;
    struct error error;

    SERVICES_EACH(peer->controller, service) {
        for (const struct report_handler *handler = service->reports; handler && handler->type;
             handler++) {
            if (!message_is(json, handler->type))
                continue;
            if (message_unpack(handler->type, json, &message, &error) < 0) {
                SERVICES_CALL(peer->controller, bad_report, peer->mesh, peer->node, &error);
                return;
            }
            handler->handle(peer->mesh, peer->node, &message);
        }
    }
}

static const struct request_handler *find_handler(const struct controller *controller,
                                                  const json_t *json)
{
    SERVICES_EACH(controller, service) {
        for (const struct request_handler *handler = service->requests; handler && handler->type;
             handler++) {
            if (message_is(json, handler->type))
                return handler;
        }
    }
    return NULL;
}

static void dispatch_request(struct peer *peer, const json_t *json)
{
    const struct request_handler *handler = find_handler(peer->controller, json);
    struct error error = {"the controller is out of memory"};
    union message message;
    json_t *reply = NULL;

    peer->message = json;
    if (!handler)
        error_set(&error,
                  "this job's controller is of an earlier slurm-mesh, which cannot do that");
    else if (message_unpack(handler->type, json, &message, &error) == 0)
        reply = handler->handle(peer->controller, peer, &message, &error);
    peer->message = NULL;
    if (!reply)
        peer_refuse(peer, error.text);
    else if (reply != REPLY_LATER)
        peer_reply(peer, reply);
}

static void on_heard(void *arg, const json_t *message)
{
    struct peer *peer = arg;

    peer->last_heard = clock_steady();
    if (peer->dismissed)
        return;
    if (!message)
        link_send(peer->link, NULL);
    else if (peer->node)
        dispatch_report(peer, message);
    else
        dispatch_request(peer, message);
}

static void on_connection(evutil_socket_t listener, short what, void *arg);

/* One turn of the loop may hold thousands of handshakes. If nobody is accepted meanwhile the
 * kernel's queue overflows, and clients that it drops wait for many seconds. */
static void on_opened(void *arg)
{
    struct peer *peer = arg;

    unlist_unauthenticated(peer);
    peer->authenticated = true;
    on_connection(event_get_fd(peer->controller->server->listener), EV_READ, peer->controller);
}

static void on_closed(void *arg, int cause, const char *why)
{
    destroy(arg);
}

static void add_peer(struct controller *controller, int fd)
{
    static const struct link_events events = {on_opened, on_heard, on_closed};
    struct server *server = controller->server;
    struct peer *peer = calloc(1, sizeof(*peer));
    struct link *link =
        link_create(controller->base, fd, &server->auth, true, HANDSHAKE_TIMEOUT, &events, peer);

    if (!peer || !link) {
        link_destroy(link);
        free(peer);
        return;
    }
    peer->controller = controller;
    peer->link = link;
    server->peer_count++;
    DL_APPEND(server->unauthenticated, peer);
    server->unauthenticated_count++;
}

/* Unauthenticated peers may not use up the descriptors: munge and the record need some too. */
static void on_connection(evutil_socket_t listener, short what, void *arg)
{
    struct controller *controller = arg;
    struct server *server = controller->server;

    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd < 0 && (errno == EMFILE || errno == ENFILE)) {
            event_del(server->listener);
            timer_arm(server->accept_pause, 100 * MILLISECOND);
        }
        if (fd < 0)
            return;
        add_peer(controller, fd);
        if (server->unauthenticated_count > UNAUTHENTICATED_MAX ||
            (server->peer_count > server->peers_max && server->unauthenticated)) {
            destroy(server->unauthenticated);
            return;
        }
    }
}

static void on_accept_pause(evutil_socket_t fd, short what, void *arg)
{
    event_add(((struct server *)arg)->listener, NULL);
}

static int start(struct controller *controller, struct error *error)
{
    struct server *server = controller->server = must(calloc(1, sizeof(*server)));
    struct port_range ports = controller->site.ports;
    int fd = -1;

    for (unsigned i = 0; fd < 0; i++) {
        controller->port = ports_controller(ports, controller->job.identity.job, i);
        if (!controller->port)
            return error_set(
                error, "the job's ports in %u-%u are all taken: ask the admin for a wider ports=",
                ports.low, ports.high);
        fd = tcp_listen(controller->port);
    }
    server->auth.identity = controller->job.identity;
    snprintf(server->auth.munge_socket, sizeof(server->auth.munge_socket), "%s",
             conf_munge_socket());
    server->peers_max = (int)sysconf(_SC_OPEN_MAX) - SPARE_DESCRIPTORS;
    server->listener =
        must(event_new(controller->base, fd, EV_READ | EV_PERSIST, on_connection, controller));
    server->accept_pause = must(evtimer_new(controller->base, on_accept_pause, server));
    return event_add(server->listener, NULL);
}

const struct service server_service = {.start = start};
