/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Serves libsmesh; common/wire/collective.h has the protocol. When all of this node's ranks have
 * made their offers, the least goes to the controller. Nothing here has to outlive the agent: ranks
 * connect again, and repeat themselves. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "common/os/abstract.h"
#include "common/os/timer.h"
#include "common/text/sanitize.h"
#include "common/text/units.h"
#include "common/wire/collective.h"
#include "common/wire/field.h"
#include "plugin/agent/uplink.h"

#define PULSE (COLLECTIVE_HEARTBEAT_SECONDS * SECOND)
#define LEAST_TIMEOUT (3 * PULSE)
#define CLIENTS_PER_RANK 4

/* One connection, which carries one request. */
struct client {
    struct agent *agent;
    struct client *prev, *next;
    struct event *readable;
    struct collective_packet request; /* of kind 0 until it has come */
    uint32_t local;                   /* its rank's index in the agent */
};

struct requests {
    struct event *listener;
    struct event *pulse;
    struct client *clients;
    uint32_t client_count;
    struct client **offers; /* by local rank */
    uint32_t offer_count;
    struct collective last;
    bool synced;         /* no node knew of a later round than `last` */
    struct error broken; /* why no more rounds can be completed */
    bool aborted;        /* the controller has taken a rank's abort */
    bool cut_off;        /* ranks have waited too long for the controller */
    int64_t unanswered;  /* how long ranks have waited with no word from the controller */
};

static void drop(struct client *client)
{
    struct requests *requests = client->agent->requests;

    if (requests->offers[client->local] == client) {
        requests->offers[client->local] = NULL;
        requests->offer_count--;
    }
    DL_DELETE(requests->clients, client);
    requests->client_count--;
    close(event_get_fd(client->readable));
    event_free(client->readable);
    free(client);
    event_add(requests->listener, NULL);
}

/* A reply that is lost is asked for again. */
static void tell(const struct client *client, enum collective_kind kind, const char *text)
{
    struct collective_packet reply = {COLLECTIVE_VERSION, kind,
                                      .last = client->agent->requests->last};

    snprintf(reply.text, sizeof(reply.text), "%s", text);
    send(event_get_fd(client->readable), &reply, sizeof(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void answer(struct client *client, const char *failure)
{
    tell(client, failure ? COLLECTIVE_FAILED : COLLECTIVE_DONE, failure ? failure : "");
    drop(client);
}

/* Answers the request if that can be done now, and says whether it was. */
static bool try_answer(struct client *client)
{
    const struct requests *requests = client->agent->requests;
    const struct collective_packet *request = &client->request;
    int64_t since = requests->last.number - request->last.number;
    bool done = false;
    bool hopeless = requests->broken.text[0];

    switch (request->kind) {
    case COLLECTIVE_ASK:
        done = requests->synced && !hopeless;
        break;
    case COLLECTIVE_OFFER:
        if (since > 1) {
            answer(client, "another process of this rank has taken its turn");
            return true;
        }
        done = since == 1;
        break;
    case COLLECTIVE_ABORT:
        done = requests->aborted;
        hopeless = requests->cut_off;
        break;
    default:
        return false;
    }
    if (done || hopeless)
        answer(client, done ? NULL : requests->broken.text);
    return done || hopeless;
}

static void answer_all(struct requests *requests)
{
    struct client *client;
    struct client *following;

    DL_FOREACH_SAFE(requests->clients, client, following) {
        try_answer(client);
    }
}

static void adopt(struct requests *requests, struct collective round)
{
    if (round.number > requests->last.number) {
        requests->last = round;
        answer_all(requests);
    }
}

/* With `asks`, the controller answers at once, and else when there is news. */
static void report(struct agent *agent, bool asks)
{
    const struct requests *requests = agent->requests;
    json_t *message = json_pack(
        "{ss sI sI sb ss}", "type", "round", "number", (json_int_t)requests->last.number, "minimum",
        (json_int_t)requests->last.minimum, "asks", asks, "broken", requests->broken.text);

    if (requests->offer_count == agent->rank_count) {
        int64_t least = INT64_MAX;

        for (uint32_t i = 0; i < agent->rank_count; i++) {
            if (requests->offers[i]->request.value < least)
                least = requests->offers[i]->request.value;
        }
        json_object_set_new(message, "offer", json_integer(least));
    }
    uplink_send(agent, message);
}

static void report_abort(const struct client *client)
{
    const struct collective_packet *request = &client->request;
    char text[sizeof(request->text)];

    sanitize_bytes(text, sizeof(text), request->text,
                   strnlen(request->text, sizeof(request->text)));
    uplink_send(client->agent,
                json_pack("{ss sI sI ss}", "type", "rank_abort", "rank", (json_int_t)request->rank,
                          "exit_code", (json_int_t)request->value, "text", text));
}

static void repeat(struct agent *agent)
{
    const struct client *client;

    report(agent, agent->requests->clients != NULL);
    DL_FOREACH(agent->requests->clients, client) {
        if (client->request.kind == COLLECTIVE_ABORT)
            report_abort(client);
    }
}

static bool has_hung_up(const struct client *client)
{
    return recv(event_get_fd(client->readable), &(char){0}, 1, MSG_DONTWAIT | MSG_PEEK) == 0;
}

static void take_offer(struct client *client)
{
    struct agent *agent = client->agent;
    struct requests *requests = agent->requests;
    struct client *earlier = requests->offers[client->local];

    if (earlier && !has_hung_up(earlier)) {
        answer(client, "two processes of this rank are in a collective at once: start one "
                       "process for each rank");
        return;
    }
    if (earlier)
        drop(earlier);
    requests->offers[client->local] = client;
    if (++requests->offer_count == agent->rank_count || !requests->synced)
        report(agent, !requests->synced);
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
        drop(client);
        return;
    }

    const char *fault = check_request(agent, &request, size, &client->local);

    if (fault) {
        answer(client, fault);
        return;
    }
    adopt(agent->requests, request.last);
    client->request = request;
    if (try_answer(client))
        return;
    timer_arm_once(agent->requests->pulse, PULSE);
    if (request.kind == COLLECTIVE_ABORT)
        report_abort(client);
    else if (request.kind == COLLECTIVE_OFFER)
        take_offer(client);
    else
        report(agent, true);
}

static bool admit(struct agent *agent, int fd)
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
    DL_APPEND(agent->requests->clients, client);
    agent->requests->client_count++;
    return true;
}

static void on_connection(evutil_socket_t listener, short what, void *arg)
{
    struct agent *agent = arg;
    struct requests *requests = agent->requests;
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    bool starved = fd < 0 && errno != EAGAIN && errno != ECONNABORTED;

    if (fd >= 0 && !(abstract_peer_is(fd, getuid()) && admit(agent, fd)))
        close(fd);
    /* The rest wait in the socket's queue, until a client leaves or the next pulse. */
    if (starved || requests->client_count >= CLIENTS_PER_RANK * agent->rank_count) {
        event_del(requests->listener);
        timer_arm_once(requests->pulse, PULSE);
    }
}

/* Time is counted in pulses, so that a suspended job loses none. */
static void on_pulse(evutil_socket_t fd, short what, void *arg)
{
    struct agent *agent = arg;
    struct requests *requests = agent->requests;
    const struct client *client;

    event_add(requests->listener, NULL);
    if (!requests->clients || agent->paused)
        requests->unanswered = 0;
    if (requests->unanswered >= LEAST_TIMEOUT &&
        requests->unanswered >= settings_number(&agent->settings, SETTING_LOST)) {
        error_set(&requests->broken,
                  COLLECTIVE_BROKEN ": %s has had no answer from the job's controller for %s",
                  SANITIZED(agent->board->node, 64), duration_format(requests->unanswered).text);
        requests->cut_off = true;
        answer_all(requests);
        return;
    }
    if (!requests->clients)
        return;
    DL_FOREACH(requests->clients, client) {
        tell(client, COLLECTIVE_WAIT, "");
    }
    requests->unanswered += PULSE;
    repeat(agent);
    timer_arm(requests->pulse, PULSE);
}

static void on_round(struct agent *agent, const json_t *order)
{
    struct requests *requests = agent->requests;

    requests->unanswered = 0;
    requests->cut_off = false;
    requests->aborted |= field_flag(order, "aborted");
    requests->synced |= field_flag(order, "synced");
    adopt(requests,
          (struct collective){field_number(order, "number"), field_number(order, "minimum")});
    if (!requests->broken.text[0])
        error_set(&requests->broken, "%s", field_text(order, "broken"));
    answer_all(requests);
}

static int start(struct agent *agent, struct error *error)
{
    struct requests *requests = calloc(1, sizeof(*requests));

    agent->requests = requests;
    if (requests) {
        requests->offers = calloc(agent->rank_count, sizeof(struct client *));
        requests->pulse = evtimer_new(agent->base, on_pulse, agent);
        requests->listener =
            event_new(agent->base, AGENT_FD_REQUESTS, EV_READ | EV_PERSIST, on_connection, agent);
    }
    if (!requests || !requests->offers || !requests->pulse || !requests->listener ||
        evutil_make_socket_nonblocking(AGENT_FD_REQUESTS) < 0 ||
        event_add(requests->listener, NULL) < 0)
        return error_errno(error, "cannot serve the ranks' requests");
    return 0;
}

const struct service agent_requests_service = {
    .orders = (const struct order_handler[]){{"round", on_round}, {0}},
    .start = start,
    .linked = repeat,
};
