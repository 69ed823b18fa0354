/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Accepts connections, and hands each message to the service that knows its type. */
#include "plugin/controller/peer.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/text/sanitize.h"
#include "common/wire/field.h"
#include "common/wire/link.h"
#include "common/wire/ports.h"
#include "common/wire/tcp.h"
#include "plugin/controller/mesh.h"
#include "plugin/slurm/conf.h"

#define HANDSHAKE_TIMEOUT (10 * SECOND)
#define STRANGERS_MAX 16384
#define ACCEPTS_AT_ONCE 1024
#define SPARE_DESCRIPTORS 32
#define CLIENT_DESCRIPTORS 64 /* that agents leave to keepers and smesh */
#define TOO_LARGE "the answer would be over 64 MiB: choose a mesh with --name, or leave out --long"

struct server {
    struct auth_context auth;
    struct event *listener;
    struct event *breather;
    struct peer *strangers; /* not authenticated yet, oldest first */
    size_t stranger_count;
    int peer_count;
    int peers_max;
    int agent_count;
};

struct peer {
    struct controller *controller;
    struct link *link;
    struct mesh *mesh; /* if it is an agent */
    struct node *node;
    struct promise *promise;
    int64_t last_heard;
    bool trusted;
    bool dismissed;
    struct peer *prev, *next;
};

struct promise {
    struct peer *peer;
};

static void forget_stranger(struct peer *peer)
{
    struct server *server = peer->controller->server;

    DL_DELETE(server->strangers, peer);
    server->stranger_count--;
}

static void destroy(struct peer *peer)
{
    if (peer->node) {
        peer->node->agent = NULL;
        peer->node->last_heard = peer->last_heard;
        peer->controller->server->agent_count--;
    }
    if (peer->promise)
        peer->promise->peer = NULL;
    if (peer->trusted)
        SERVICES_CALL(peer_gone, peer->controller, peer);
    else
        forget_stranger(peer);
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
        json_object_set_new(reply, "type", json_string("reply"));
    if (reply && !link_try_send(peer->link, reply))
        peer_send(peer, json_pack("{ss ss}", "type", "reply", "error", TOO_LARGE));
    json_decref(reply);
}

void peer_refuse(struct peer *peer, const char *sentence)
{
    peer_reply(peer, json_pack("{ss}", "error", SANITIZED(sentence, sizeof(struct error))));
}

struct promise *peer_promise(struct peer *peer)
{
    if (peer->promise)
        peer->promise->peer = NULL;
    peer->promise = malloc(sizeof(*peer->promise));
    if (peer->promise)
        peer->promise->peer = peer;
    return peer->promise;
}

void promise_keep(struct promise *promise, json_t *reply)
{
    if (promise && promise->peer) {
        promise->peer->promise = NULL;
        peer_reply(promise->peer, reply);
    } else {
        json_decref(reply);
    }
    free(promise);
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

static void take_report(struct peer *peer, const json_t *report)
{
    for (const struct service *const *service = services; *service; service++) {
        for (const struct report_handler *handler = (*service)->reports; handler && handler->type;
             handler++) {
            if (field_is(report, "type", handler->type)) {
                handler->handle(peer->mesh, peer->node, report);
                return;
            }
        }
    }
}

static void take_request(struct peer *peer, const json_t *request)
{
    struct error error = {"the controller is out of memory"};

    for (const struct service *const *service = services; *service; service++) {
        for (const struct request_handler *handler = (*service)->requests; handler && handler->type;
             handler++) {
            if (!field_is(request, "type", handler->type))
                continue;

            json_t *reply = handler->handle(peer->controller, peer, request, &error);

            if (!reply)
                peer_refuse(peer, error.text);
            else if (reply != REPLY_LATER)
                peer_reply(peer, reply);
            return;
        }
    }
    peer_refuse(peer, "this job's controller is of an earlier slurm-mesh, which cannot do that");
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
        take_report(peer, message);
    else
        take_request(peer, message);
}

static void on_connection(evutil_socket_t listener, short what, void *arg);

/* One turn of the loop may hold thousands of handshakes. If nobody is accepted meanwhile the
 * kernel's queue overflows, and those that it drops wait for many seconds. */
static void on_opened(void *arg)
{
    struct peer *peer = arg;

    forget_stranger(peer);
    peer->trusted = true;
    on_connection(event_get_fd(peer->controller->server->listener), EV_READ, peer->controller);
}

static void on_closed(void *arg, int cause, const char *sentence)
{
    destroy(arg);
}

static void admit(struct controller *controller, int fd)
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
    DL_APPEND(server->strangers, peer);
    server->stranger_count++;
}

/* Strangers may not use up the descriptors: munge and the record need some too. */
static void on_connection(evutil_socket_t listener, short what, void *arg)
{
    struct controller *controller = arg;
    struct server *server = controller->server;

    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd < 0 && (errno == EMFILE || errno == ENFILE)) {
            event_del(server->listener);
            timer_arm(server->breather, 100 * MILLISECOND);
        }
        if (fd < 0)
            return;
        admit(controller, fd);
        if (server->stranger_count > STRANGERS_MAX ||
            (server->peer_count > server->peers_max && server->strangers)) {
            destroy(server->strangers);
            return;
        }
    }
}

static void on_breather(evutil_socket_t fd, short what, void *arg)
{
    event_add(((struct server *)arg)->listener, NULL);
}

static int start(struct controller *controller, struct error *error)
{
    static struct server server;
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
    server.auth.identity = controller->job.identity;
    snprintf(server.auth.munge_socket, sizeof(server.auth.munge_socket), "%s", conf_munge_socket());
    server.peers_max = (int)sysconf(_SC_OPEN_MAX) - SPARE_DESCRIPTORS;
    server.listener =
        event_new(controller->base, fd, EV_READ | EV_PERSIST, on_connection, controller);
    server.breather = evtimer_new(controller->base, on_breather, &server);
    if (!server.listener || !server.breather)
        return error_errno(error, "cannot listen");
    controller->server = &server;
    return event_add(server.listener, NULL);
}

const struct service server_service = {.start = start};
