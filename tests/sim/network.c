/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/sim/network.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "common/wire/link.h"
#include "common/wire/tcp.h"
#include "tests/sim/kernel.h"

#define LEAST_LATENCY 50
#define SYN_INTERVAL SECOND

struct segment {
    struct segment *prev, *next;
    enum {
        SEGMENT_OPEN,
        SEGMENT_MESSAGE,
        SEGMENT_CLOSE
    } kind;
    int64_t due;
    const char *text; /* NULL for a heartbeat */
    int cause;        /* of a close */
};

/* One end of a connection. */
struct link {
    struct link *next;
    struct link *peer; /* NULL until the other host has answered */
    struct sim_process *process;
    int fd;
    uint16_t port; /* 0 at the server's end */
    bool open;
    bool closing; /* it sends no more */
    bool destroyed;
    struct segment *inbox;
    struct sim_timer arrival;
    struct sim_timer timeout;
    const struct link_events *events;
    void *arg;
};

struct sim_network sim_network = {.latency = MILLISECOND};
struct sim_message *sim_messages;

static struct link *links;

static bool is_remote(const struct link *link)
{
    return link->peer && link->peer->process && link->peer->process->host != link->process->host;
}

static bool is_blocked(const struct link *link)
{
    return is_remote(link) && (link->process->host->cut_off || link->peer->process->host->cut_off);
}

static void await_arrival(struct link *link)
{
    if (link->inbox && link->events && !link->destroyed && !link->arrival.armed)
        sim_arm(&link->arrival, link->inbox->due - sim_now);
}

static void send_to(struct link *link, struct segment model)
{
    struct segment *segment = sim_alloc(sizeof(*segment));

    *segment = model;
    segment->due = sim_now + sim_delay(LEAST_LATENCY, sim_network.latency);
    /* All that a node sends takes one route, so none of its connections overtakes another. */
    if (!link->port && is_remote(link)) {
        struct sim_host *sender = link->peer->process->host;

        segment->due = sender->last_arrival = MAX(segment->due, sender->last_arrival);
    }
    DL_APPEND(link->inbox, segment);
    await_arrival(link);
}

static void send_close(struct link *link, int cause)
{
    send_to(link, (struct segment){.kind = SEGMENT_CLOSE, .cause = cause});
}

static void report_close(struct link *link, int cause)
{
    sim_trace("its connection ends: %s", strerror(cause));
    link->events->closed(link->arg, cause, strerror(cause));
    if (!link->destroyed)
        sim_fail("%s keeps a link that is closed", link->process->name);
}

static void on_arrival(void *arg)
{
    struct link *link = arg;

    if (!link->inbox || is_blocked(link))
        return;

    struct segment *first = link->inbox;
    struct segment segment = *first;

    DL_DELETE(link->inbox, first);
    free(first);
    await_arrival(link);
    if (segment.kind == SEGMENT_OPEN) {
        link->open = true;
        sim_disarm(&link->timeout);
        link->events->opened(link->arg);
    } else if (segment.kind == SEGMENT_MESSAGE) {
        json_t *message = segment.text ? json_loads(segment.text, 0, NULL) : NULL;

        if (message)
            sim_trace("gets from %s: %s", link->peer->process->name, segment.text);
        link->events->received(link->arg, message);
        json_decref(message);
    } else {
        report_close(link, segment.cause);
    }
}

static void on_timeout(void *link)
{
    report_close(link, ETIMEDOUT);
}

static void on_socket_closed(void *arg)
{
    struct link *link = arg;

    link->destroyed = link->closing = true;
    sim_disarm(&link->arrival);
    sim_disarm(&link->timeout);
    if (link->peer)
        send_close(link->peer, ECONNRESET);
}

static struct sim_socket *create_socket(struct sim_process *process)
{
    struct sim_socket *socket = sim_socket();
    struct link *link = sim_alloc(sizeof(*link));

    link->process = process;
    link->arrival =
        (struct sim_timer){.owner = process, .fire = on_arrival, .arg = link, .is_io = true};
    link->timeout = (struct sim_timer){.owner = process, .fire = on_timeout, .arg = link};
    LL_PREPEND(links, link);
    socket->on_close = on_socket_closed;
    socket->arg = link;
    return socket;
}

/* There is one server at a time, the job's controller. */
static struct sim_process *server;

/* The server's kernel answers, even if the server is stopped. */
static void on_syn(void *arg)
{
    struct link *link = arg;

    if (link->destroyed)
        return;
    if (link->process->host->cut_off) {
        sim_after(NULL, SYN_INTERVAL, on_syn, link);
    } else if (!server || server->dead || link->port != sim_network.port) {
        send_close(link, ECONNREFUSED);
    } else {
        struct sim_socket *socket = create_socket(server);

        link->peer = socket->arg;
        link->peer->peer = link;
        sim_enqueue(sim_find_listener("tcp"), socket);
    }
}

FAKE(int, tcp_listen, uint16_t port)
{
    server = sim_current;
    sim_network.port = port;
    return sim_listen("tcp");
}

FAKE(int, tcp_connect, const char *host, uint16_t port, unsigned choice, struct error *error)
{
    struct sim_socket *socket = create_socket(sim_current);
    struct link *link = socket->arg;

    link->port = port;
    sim_after(NULL, sim_delay(LEAST_LATENCY, sim_network.latency), on_syn, link);
    return sim_open(socket);
}

FAKE(struct link *, link_create, struct event_base *base, int fd, const struct auth_context *auth,
     bool is_server, int64_t timeout, const struct link_events *events, void *arg)
{
    struct link *link = sim_socket_of(sim_current, fd)->arg;

    link->fd = fd;
    link->events = events;
    link->arg = arg;
    sim_arm(&link->timeout, timeout);
    if (is_server) {
        send_to(link, (struct segment){.kind = SEGMENT_OPEN});
        send_to(link->peer, (struct segment){.kind = SEGMENT_OPEN});
    }
    return link;
}

FAKE(void, link_destroy, struct link *link)
{
    if (!link)
        return;
    assert(!link->destroyed);
    link->process->fds[link->fd] = NULL;
    on_socket_closed(link);
}

FAKE(bool, link_is_open, const struct link *link)
{
    return link && link->open;
}

FAKE(bool, link_reached_host, const struct link *link)
{
    return link->peer;
}

FAKE(void, link_send, struct link *link, const json_t *message)
{
    struct segment segment = {.kind = SEGMENT_MESSAGE};

    assert(link->open && !link->destroyed);
    if (message) {
        struct sim_message *sent = sim_alloc(sizeof(*sent));

        sent->from = link->process;
        sent->to = link->peer->process;
        segment.text = sent->text = json_dumps(message, JSON_COMPACT);
        DL_APPEND(sim_messages, sent);
    }
    if (link->closing)
        return;
    send_to(link->peer, segment);
    if (is_remote(link) && sim_chance(sim_network.repeat_percent))
        send_to(link->peer, segment);
}

FAKE(bool, link_try_send, struct link *link, const json_t *message)
{
    link_send(link, message);
    return true;
}

static void on_hung_up(void *arg)
{
    struct link *link = arg;

    if (!link->destroyed)
        report_close(link, ECONNABORTED);
}

FAKE(void, link_hang_up, struct link *link)
{
    sim_after(link->process, 0, on_hung_up, link);
}

void sim_cut_off(struct sim_host *host)
{
    sim_trace("%s is cut off", host->name);
    host->cut_off = true;
}

void sim_reconnect(struct sim_host *host)
{
    sim_trace("%s is reachable again", host->name);
    host->cut_off = false;
    for (struct link *link = links; link; link = link->next)
        await_arrival(link);
}

bool sim_is_in_handshake(const struct sim_process *process)
{
    const struct link *link = links;

    while (link && (link->process != process || link->destroyed || link->open || !link->peer))
        link = link->next;
    return link;
}

static void reset(struct link *link)
{
    link->inbox = NULL;
    link->closing = true;
    send_close(link, ECONNRESET);
}

void sim_reset_connections(const struct sim_host *host)
{
    sim_trace("the connections from %s are reset", host->name);
    for (struct link *link = links; link; link = link->next) {
        if (link->port && link->open && !link->closing && link->process->host == host) {
            reset(link);
            reset(link->peer);
        }
    }
}

void sim_inject(const struct sim_process *to, const char *text)
{
    for (struct link *link = links; link; link = link->next) {
        if (link->process == to && link->open)
            send_to(link, (struct segment){.kind = SEGMENT_MESSAGE, .text = text});
    }
}
