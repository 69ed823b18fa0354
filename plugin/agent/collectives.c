/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Serves libsmesh's collectives; common/wire/collective.h has the protocol. When all of this node's
 * ranks have made their offers, the minimum goes to the controller. No state has to outlive the
 * agent, since ranks reconnect and repeat their requests. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "common/os/abstract.h"
#include "common/os/timer.h"
#include "common/text/sanitize.h"
#include "common/text/units.h"
#include "common/wire/collective.h"
#include "plugin/agent/uplink.h"

#define HEARTBEAT (COLLECTIVE_HEARTBEAT_SECONDS * SECOND)
#define SHORTEST_TIMEOUT (3 * HEARTBEAT)
#define CLIENTS_PER_RANK 4

/* One connection, which carries one request. */
struct client {
    struct agent *agent;
    struct client *prev, *next;
    struct event *readable;
    struct collective_packet request; /* its `kind` is 0 until it has arrived */
    uint32_t local;                   /* its rank's index in the agent */
};

struct collectives {
    struct event *listener;
    struct event *heartbeat;
    struct client *clients;
    uint32_t client_count;
    struct collective last;
    bool synced;         /* no node knew of a later round than `last` */
    struct error broken; /* why no more rounds can be completed */
    bool aborted;        /* the controller has accepted a rank's abort */
    bool cut_off;        /* ranks have waited too long for the controller */
    int64_t unanswered;  /* how long ranks have waited with no word from the controller */
    uint32_t offer_count;
    struct client *offers[]; /* by local rank */
};

static void close_client(struct client *client)
{
    struct collectives *collectives = client->agent->collectives;

    if (collectives->offers[client->local] == client) {
        collectives->offers[client->local] = NULL;
        collectives->offer_count--;
    }
    DL_DELETE(collectives->clients, client);
    collectives->client_count--;
    close(event_get_fd(client->readable));
    event_free(client->readable);
    free(client);
    event_add(collectives->listener, NULL);
}

/* A failed send does no harm: the rank repeats its request. */
static void send_packet(const struct client *client, enum collective_kind kind, const char *text)
{
    struct collective_packet reply = {COLLECTIVE_VERSION, kind,
                                      .last = client->agent->collectives->last};

    snprintf(reply.text, sizeof(reply.text), "%s", text);
    send(event_get_fd(client->readable), &reply, sizeof(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void reply_and_close(struct client *client, const char *failure)
{
    send_packet(client, failure ? COLLECTIVE_FAILED : COLLECTIVE_DONE, failure ? failure : "");
    close_client(client);
}

/* Replies if the outcome is known by now, and returns whether it did. */
static bool try_reply(struct client *client)
{
    const struct collectives *collectives = client->agent->collectives;
    const struct collective_packet *request = &client->request;
    int64_t rounds_behind = collectives->last.number - request->last.number;
    bool done = false;
    bool failed = collectives->broken.text[0];

    switch (request->kind) {
    case COLLECTIVE_ASK:
        done = collectives->synced && !failed;
        break;
    case COLLECTIVE_OFFER:
        if (rounds_behind > 1) {
            reply_and_close(client, "another process of this rank has taken its turn");
            return true;
        }
        done = rounds_behind == 1;
        break;
    case COLLECTIVE_ABORT:
        done = collectives->aborted;
        failed = collectives->cut_off;
        break;
    default:
        return false;
    }
    if (done || failed)
        reply_and_close(client, done ? NULL : collectives->broken.text);
    return done || failed;
}

static void try_reply_all(struct collectives *collectives)
{
    struct client *client;
    struct client *next_client;

    DL_FOREACH_SAFE(collectives->clients, client, next_client) {
        try_reply(client);
    }
}

static void advance_round(struct collectives *collectives, struct collective round)
{
    if (round.number > collectives->last.number) {
        collectives->last = round;
        try_reply_all(collectives);
    }
}

/* With `asks`, the controller replies at once; without, only when its state changes. */
static void report_round(struct agent *agent, bool asks)
{
    const struct collectives *collectives = agent->collectives;
    bool complete = collectives->offer_count == agent->rank_count;
    struct maybe_number offer = {complete, complete ? INT64_MAX : 0};

    for (uint32_t i = 0; complete && i < agent->rank_count; i++)
        offer.value = MIN(offer.value, collectives->offers[i]->request.value);
    uplink_send(agent, MESSAGE_PACK(collective_offer, .number = collectives->last.number,
                                    .minimum = collectives->last.minimum, .asks = asks,
                                    .broken = collectives->broken.text, .offer = offer));
}

static void report_abort(const struct client *client)
{
    const struct collective_packet *request = &client->request;
    char text[sizeof(request->text)];

    sanitize_bytes(text, sizeof(text), request->text,
                   strnlen(request->text, sizeof(request->text)));
    uplink_send(client->agent, MESSAGE_PACK(rank_abort, .rank = request->rank,
                                            .exit_code = request->value, .text = text));
}

static void resend_requests(struct agent *agent)
{
    const struct client *client;

    report_round(agent, agent->collectives->clients != NULL);
    DL_FOREACH(agent->collectives->clients, client) {
        if (client->request.kind == COLLECTIVE_ABORT)
            report_abort(client);
    }
}

static bool has_hung_up(const struct client *client)
{
    return recv(event_get_fd(client->readable), &(char){0}, 1, MSG_DONTWAIT | MSG_PEEK) == 0;
}

static void add_offer(struct client *client)
{
    struct agent *agent = client->agent;
    struct collectives *collectives = agent->collectives;
    struct client *earlier = collectives->offers[client->local];

    if (earlier && !has_hung_up(earlier)) {
        reply_and_close(client, "two processes of this rank are in a collective at once: start one "
                                "process for each rank");
        return;
    }
    if (earlier)
        close_client(earlier);
    collectives->offers[client->local] = client;
    if (++collectives->offer_count == agent->rank_count || !collectives->synced)
        report_round(agent, !collectives->synced);
}

static const char *check_request(const struct agent *agent, const struct collective_packet *request,
                                 ssize_t size, uint32_t *local)
{
    if (size != sizeof(*request) || request->version != COLLECTIVE_VERSION ||
        request->kind < COLLECTIVE_ASK || request->kind > COLLECTIVE_ABORT ||
        request->last.number < 0 || request->last.number == INT64_MAX)
        return "the mesh agent does not understand this libsmesh: use the one installed with it";
    for (uint32_t i = 0; i < agent->rank_count; i++) {
        if (agent->ranks[i].number == request->rank) {
            *local = i;
            return NULL;
        }
    }
    return "MESH_RANK is not a rank of this node: leave it as the mesh set it";
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct client *client = arg;
    struct agent *agent = client->agent;
    struct collective_packet request = {0};
    ssize_t size = recv(fd, &request, sizeof(request), MSG_DONTWAIT | MSG_TRUNC);

    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size <= 0 || client->request.kind) {
        close_client(client);
        return;
    }

    const char *refusal = check_request(agent, &request, size, &client->local);

    if (refusal) {
        reply_and_close(client, refusal);
        return;
    }
    advance_round(agent->collectives, request.last);
    client->request = request;
    if (try_reply(client))
        return;
    timer_arm_once(agent->collectives->heartbeat, HEARTBEAT);
    if (request.kind == COLLECTIVE_ABORT)
        report_abort(client);
    else if (request.kind == COLLECTIVE_OFFER)
        add_offer(client);
    else
        report_round(agent, true);
}

static bool add_client(struct agent *agent, int fd)
{
    struct client *client = calloc(1, sizeof(*client));

    if (client)
        client->readable = event_new(agent->base, fd, EV_READ | EV_PERSIST, on_readable, client);
    if (!client || !client->readable) {
        free(client);
        return false;
    }
    client->agent = agent;
    event_add(client->readable, NULL);
    DL_APPEND(agent->collectives->clients, client);
    agent->collectives->client_count++;
    return true;
}

static void on_connection(evutil_socket_t listener, short what, void *arg)
{
    struct agent *agent = arg;
    struct collectives *collectives = agent->collectives;
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    bool out_of_descriptors = fd < 0 && errno != EAGAIN && errno != ECONNABORTED;

    if (fd >= 0 && !(abstract_peer_is(fd, getuid()) && add_client(agent, fd)))
        close(fd);
    /* Further connections wait in the backlog, until a client leaves or the next heartbeat. */
    if (out_of_descriptors || collectives->client_count >= CLIENTS_PER_RANK * agent->rank_count) {
        event_del(collectives->listener);
        timer_arm_once(collectives->heartbeat, HEARTBEAT);
    }
}

/* Time is counted in heartbeats, so that a suspension does not count towards the timeout. */
static void on_heartbeat(evutil_socket_t fd, short what, void *arg)
{
    struct agent *agent = arg;
    struct collectives *collectives = agent->collectives;
    const struct client *client;

    event_add(collectives->listener, NULL);
    if (!collectives->clients || agent->paused)
        collectives->unanswered = 0;
    if (collectives->unanswered >= SHORTEST_TIMEOUT &&
        collectives->unanswered >= settings_number(&agent->settings, SETTING_LOST)) {
        error_set(&collectives->broken,
                  COLLECTIVE_BROKEN ": %s has had no answer from the job's controller for %s",
                  SANITIZED(agent->board->node, 64), duration_format(collectives->unanswered).text);
        collectives->cut_off = true;
        try_reply_all(collectives);
        return;
    }
    if (!collectives->clients)
        return;
    DL_FOREACH(collectives->clients, client) {
        send_packet(client, COLLECTIVE_WAIT, "");
    }
    collectives->unanswered += HEARTBEAT;
    resend_requests(agent);
    timer_arm(collectives->heartbeat, HEARTBEAT);
}

static void handle_state(struct agent *agent, const union message *message)
{
    const struct msg_collective_state *state = &message->collective_state;
    struct collectives *collectives = agent->collectives;

    collectives->unanswered = 0;
    collectives->cut_off = false;
    collectives->aborted |= state->aborted;
    collectives->synced |= state->synced;
    advance_round(collectives, (struct collective){state->number, state->minimum});
    if (!collectives->broken.text[0])
        error_set(&collectives->broken, "%s", state->broken);
    try_reply_all(collectives);
}

static int start(struct agent *agent)
{
    struct collectives *collectives = agent->collectives =
        calloc(1, sizeof(*collectives) + agent->rank_count * sizeof(struct client *));

    if (!collectives)
        return -1;
    collectives->heartbeat = evtimer_new(agent->base, on_heartbeat, agent);
    collectives->listener =
        event_new(agent->base, AGENT_FD_REQUESTS, EV_READ | EV_PERSIST, on_connection, agent);
    if (!collectives->heartbeat || !collectives->listener ||
        evutil_make_socket_nonblocking(AGENT_FD_REQUESTS) < 0)
        return -1;
    return event_add(collectives->listener, NULL);
}

const struct service agent_collectives_service = {
    .handlers = (const struct agent_handler[]){{&msg_collective_state, handle_state}, {0}},
    .start = start,
    .connected = resend_requests,
};
