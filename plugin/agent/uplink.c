/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/agent/uplink.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/wire/link.h"
#include "common/wire/ports.h"
#include "common/wire/tcp.h"
#include "plugin/agent/stepd.h"

#define RETRY_FIRST (20 * MILLISECOND)
#define HANDSHAKE_TIMEOUT (10 * SECOND)
#define FINISH_TIMEOUT (4 * SECOND)
#define FINISH_FAILURES_MAX 6
#define CLOCK_INTERVAL (30 * SECOND)

struct uplink {
    struct agent *agent;
    struct auth_context auth;
    struct link *link;
    bool welcomed;
    bool ever_connected; /* so a controller may count on this node */
    uint16_t port;       /* where the controller was last found */
    unsigned probe;      /* 0 to try `port`; N to try the Nth of the job's possible ports */
    unsigned failures;
    int64_t connect_time;

    /* Under `restart`, a node that is cut off from a live controller stops its ranks, so that none
     * runs twice. A dead controller replaces no node, and will be restarted. So a connection that
     * was reset, or a host that still answers, counts as contact. */
    int64_t last_contact;
    bool hung_up;
    bool fenced; /* it stopped its ranks after losing contact, and reports only that */
    int64_t clock_due;

    bool finishing;
    struct event *retry;
    struct event *heartbeat;
    struct event *fence;
    struct event *finish_timeout;
};

static int64_t lost_timeout(const struct uplink *uplink)
{
    return settings_number(&uplink->agent->settings, SETTING_LOST);
}

/* SIGTERM comes early enough for the ranks to be gone when the controller gives up on them. */
static int64_t fence_timeout(const struct uplink *uplink)
{
    return lost_timeout(uplink) * 7 / 8;
}

static void note_contact(struct uplink *uplink)
{
    uplink->last_contact = clock_steady();
    if (uplink->ever_connected && settings_restart(&uplink->agent->settings))
        timer_arm(uplink->fence, fence_timeout(uplink));
}

static void on_fence(evutil_socket_t fd, short what, void *arg)
{
    struct uplink *uplink = arg;
    int64_t since_resume = clock_steady() - uplink->agent->resumed;

    if (uplink->agent->paused ||
        (uplink->link && !uplink->welcomed && link_reached_host(uplink->link))) {
        note_contact(uplink);
    } else if (uplink->agent->resumed && since_resume < fence_timeout(uplink)) {
        timer_arm(uplink->fence, fence_timeout(uplink) - since_resume);
    } else if (!uplink->finishing) {
        uplink->fenced = true;
        SERVICES_CALL(uplink->agent, fence, uplink->agent, "cut off from the controller",
                      lost_timeout(uplink) / 8);
    }
}

bool uplink_send(struct agent *agent, json_t *message)
{
    struct uplink *uplink = agent->uplink;
    bool sent = message && uplink && uplink->welcomed && !uplink->fenced;

    if (sent)
        link_send(uplink->link, message);
    json_decref(message);
    return sent;
}

/* Unlike uplink_send, this also works before `welcome` and after fencing. Takes the reference. */
static void send_now(struct uplink *uplink, json_t *message)
{
    if (message)
        link_send(uplink->link, message);
    json_decref(message);
}

/* A fenced node that reconnects before it is declared lost asks to be declared so, once its ranks
 * are gone. The next attempt does not wait for a lost node. */
static bool send_done(struct uplink *uplink)
{
    if (!uplink->welcomed)
        return false;
    if (uplink->fenced)
        send_now(uplink, MESSAGE_PACK(fenced));
    send_now(uplink, MESSAGE_PACK(done));
    return true;
}

static uint16_t current_port(const struct uplink *uplink)
{
    const struct ticket *ticket = &uplink->agent->board->ticket;

    return uplink->probe ? ports_controller(ticket->ports, ticket->identity.job, uplink->probe - 1)
                         : uplink->port;
}

static void disconnect(struct uplink *uplink)
{
    int64_t longest = board_heartbeat(lost_timeout(uplink));
    int64_t delay = RETRY_FIRST << MIN(uplink->failures, 10);

    link_destroy(uplink->link);
    uplink->link = NULL;
    uplink->welcomed = false;
    if (uplink->probe == 0 && ++uplink->failures > FINISH_FAILURES_MAX && uplink->finishing)
        stepd_release(uplink->agent);
    timer_arm(uplink->retry, uplink->probe ? 0 : MIN(delay, longest));
}

/* A new controller reuses the old port if it is free. If not, the job's other ports are tried. */
static void on_closed(void *arg, int cause, const char *sentence)
{
    struct uplink *uplink = arg;
    const struct ticket *ticket = &uplink->agent->board->ticket;
    bool wrong_port = !link_is_open(uplink->link) && (cause == ECONNREFUSED || cause == EPROTO);
    bool reset = !uplink->probe && (cause == ECONNRESET || cause == EPIPE);
    bool handshake_reset = reset && !link_is_open(uplink->link);

    /* A controller that was stopped and then killed resets connections that it never welcomed. */
    if (uplink->welcomed || handshake_reset)
        uplink->hung_up = reset;
    if (uplink->hung_up && (wrong_port || handshake_reset))
        note_contact(uplink);
    if (wrong_port && ports_controller(ticket->ports, ticket->identity.job, uplink->probe))
        uplink->probe++;
    else
        uplink->probe = 0;
    disconnect(uplink);
}

static void on_opened(void *arg)
{
    struct uplink *uplink = arg;
    const struct board *board = uplink->agent->board;

    uplink->port = current_port(uplink);
    uplink->probe = 0;
    if (!uplink->ever_connected) {
        uplink->ever_connected = true;
        note_contact(uplink);
    }
    send_now(uplink,
             MESSAGE_PACK(hello, .token = board->ticket.token, .attempt = board->ticket.attempt,
                          .node = board->node, .sent = clock_steady()));
}

/* The controller read its clock at some time between `sent` and now. */
static void send_clock_offset(struct agent *agent, int64_t sent, int64_t controller_clock)
{
    int64_t error = (clock_steady() - sent) / 2;

    uplink_send(agent, MESSAGE_PACK(clock_offset, .offset = controller_clock - sent - error,
                                    .error = error));
}

static void apply_settings(struct agent *agent, const char *settings)
{
    if (settings_decode(&agent->settings, settings, NULL) == 0)
        SERVICES_CALL(agent, settings_changed, agent);
    timer_arm(agent->uplink->heartbeat, board_heartbeat(lost_timeout(agent->uplink)));
}

static void handle_clock(struct agent *agent, const union message *message)
{
    send_clock_offset(agent, message->clock.sent, message->clock.clock);
}

static void handle_settings(struct agent *agent, const union message *message)
{
    apply_settings(agent, message->settings.settings);
}

/* The epoch is not checked. A host has one controller for a job at a time, so whichever answers is
 * the right one, even if it has lost the record of earlier controllers. */
static void handle_welcome(struct agent *agent, const union message *message)
{
    struct uplink *uplink = agent->uplink;

    uplink->welcomed = true;
    uplink->hung_up = false;
    uplink->failures = 0;
    uplink->clock_due = 0;
    send_clock_offset(agent, message->welcome.sent, message->welcome.clock);
    apply_settings(agent, message->welcome.settings);
    SERVICES_CALL(agent, connected, agent);
    if (uplink->finishing)
        send_done(uplink);
}

/* The controller does not know this attempt yet, or no longer does. That counts as contact. */
static void handle_rejected(struct agent *agent, const union message *message)
{
    if (message->rejected.replaced)
        SERVICES_CALL(agent, fence, agent, "a later attempt has replaced it", 0);
    note_contact(agent->uplink);
    link_hang_up(agent->uplink->link);
}

static void handle_goodbye(struct agent *agent, const union message *message)
{
    stepd_release(agent);
}

/* A message that is malformed, or of a type that no service handles, only counts as contact. */
static void on_heard(void *arg, const json_t *json)
{
    struct uplink *uplink = arg;
    union message message;

    for (const struct service *const *service = uplink->agent->services; *service; service++) {
        for (const struct agent_handler *handler = (*service)->handlers; handler && handler->type;
             handler++) {
            if (message_is(json, handler->type) &&
                message_unpack(handler->type, json, &message, NULL) == 0)
                handler->handle(uplink->agent, &message);
        }
    }
    if (uplink->welcomed)
        note_contact(uplink);
}

static void on_retry(evutil_socket_t unused, short what, void *arg)
{
    static const struct link_events events = {on_opened, on_heard, on_closed};
    struct uplink *uplink = arg;
    int fd = tcp_connect(uplink->agent->board->ticket.controller, current_port(uplink),
                         uplink->failures, NULL);

    uplink->connect_time = clock_steady();
    if (fd >= 0)
        uplink->link = link_create(uplink->agent->base, fd, &uplink->auth, false, HANDSHAKE_TIMEOUT,
                                   &events, uplink);
    if (!uplink->link)
        on_closed(uplink, errno, NULL);
}

/* TCP is slow to notice that a broken route works again, so drop a silent connection early. */
static void on_heartbeat(evutil_socket_t fd, short what, void *arg)
{
    struct uplink *uplink = arg;
    int64_t heartbeat = board_heartbeat(lost_timeout(uplink));
    int64_t now = clock_steady();
    bool silent =
        link_is_open(uplink->link)
            ? now - MAX(uplink->last_contact, uplink->connect_time) > lost_timeout(uplink) / 2
            : uplink->link && !link_reached_host(uplink->link) &&
                  now - uplink->connect_time > 2 * heartbeat;

    timer_arm(uplink->heartbeat, heartbeat);
    if (silent) {
        uplink->probe = 0;
        disconnect(uplink);
    } else if (uplink->welcomed && now >= uplink->clock_due) {
        uplink->clock_due = now + CLOCK_INTERVAL;
        uplink_send(uplink->agent, MESSAGE_PACK(clock_query, .sent = now));
    } else if (uplink->welcomed) {
        link_send(uplink->link, NULL);
    }
}

static void on_finish_timeout(evutil_socket_t fd, short what, void *arg)
{
    stepd_release(arg);
}

void uplink_finish(struct agent *agent)
{
    struct uplink *uplink = agent->uplink;

    if (uplink->finishing)
        return;
    uplink->finishing = true;
    timer_arm(uplink->finish_timeout, FINISH_TIMEOUT);
    if (!send_done(uplink) && !uplink->link)
        timer_arm(uplink->retry, 0);
}

static void report_stepd_death(struct agent *agent)
{
    if (agent->stepd_died)
        uplink_send(agent, MESSAGE_PACK(stepd_died));
}

static int start(struct agent *agent)
{
    struct uplink *uplink = agent->uplink = malloc(sizeof(*uplink));
    const struct ticket *ticket = &agent->board->ticket;

    if (!uplink)
        return -1;
    *uplink = (struct uplink){
        .agent = agent,
        .auth.identity = ticket->identity,
        .port = ticket->port,
        .retry = evtimer_new(agent->base, on_retry, uplink),
        .heartbeat = evtimer_new(agent->base, on_heartbeat, uplink),
        .fence = evtimer_new(agent->base, on_fence, uplink),
        .finish_timeout = evtimer_new(agent->base, on_finish_timeout, agent),
    };
    if (!uplink->retry || !uplink->heartbeat || !uplink->fence || !uplink->finish_timeout)
        return -1;
    memcpy(uplink->auth.munge_socket, ticket->munge_socket, sizeof(ticket->munge_socket));
    timer_arm(uplink->heartbeat, board_heartbeat(lost_timeout(uplink)));
    on_retry(-1, 0, uplink);
    return 0;
}

const struct service agent_uplink_service = {
    .handlers = (const struct agent_handler[]){{&msg_welcome, handle_welcome},
                                               {&msg_rejected, handle_rejected},
                                               {&msg_clock, handle_clock},
                                               {&msg_settings, handle_settings},
                                               {&msg_goodbye, handle_goodbye},
                                               {0}},
    .start = start,
    .connected = report_stepd_death,
    .stepd_died = report_stepd_death,
};
