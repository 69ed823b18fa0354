/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/agent/uplink.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/wire/field.h"
#include "common/wire/link.h"
#include "common/wire/ports.h"
#include "common/wire/tcp.h"
#include "plugin/agent/parent.h"
#include "plugin/agent/stopper.h"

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
    bool ever_welcomed;
    uint16_t port; /* where it was last found */
    unsigned probe;
    unsigned failures;
    int64_t dialled;

    /* A rank may run twice only if its node is cut off while a controller lives. So a controller
     * that hung up, or whose host answers, counts as contact: it will be started again. */
    int64_t contact;
    bool hung_up;
    bool fenced; /* it has stopped the ranks for want of contact, and reports only that */
    int64_t clock_due;

    bool finishing;
    struct event *redial;
    struct event *beat;
    struct event *fence;
    struct event *give_up;
};

static int64_t lost_after(const struct uplink *uplink)
{
    return settings_number(&uplink->agent->settings, SETTING_LOST);
}

/* SIGTERM comes early enough for the ranks to be gone when the controller gives up on them. */
static void note_contact(struct uplink *uplink)
{
    uplink->contact = clock_steady();
    if (uplink->ever_welcomed && settings_restart(&uplink->agent->settings))
        timer_arm(uplink->fence, lost_after(uplink) * 7 / 8);
}

static void on_fence(evutil_socket_t fd, short what, void *arg)
{
    struct uplink *uplink = arg;

    if (uplink->agent->paused || uplink->agent->resumed > uplink->contact ||
        (uplink->link && !uplink->welcomed && link_reached_host(uplink->link))) {
        note_contact(uplink);
    } else if (!uplink->finishing) {
        uplink->fenced = true;
        stopper_stop_all(uplink->agent, "cut off from the controller", lost_after(uplink) / 8);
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

static void send_word(struct uplink *uplink, const char *type)
{
    json_t *message = json_pack("{ss}", "type", type);

    link_send(uplink->link, message);
    json_decref(message);
}

/* A node that is back before the controller has given it up asks to be, once its ranks are gone:
 * the next attempt does not wait for a lost node. */
static bool send_done(struct uplink *uplink)
{
    if (!uplink->welcomed)
        return false;
    if (uplink->fenced)
        send_word(uplink, "fenced");
    send_word(uplink, "done");
    return true;
}

static void disconnect(struct uplink *uplink)
{
    int64_t most = board_heartbeat(lost_after(uplink));
    int64_t delay = RETRY_FIRST << (uplink->failures < 10 ? uplink->failures : 10);

    link_destroy(uplink->link);
    uplink->link = NULL;
    uplink->welcomed = false;
    if (uplink->probe == 0 && ++uplink->failures > FINISH_FAILURES_MAX && uplink->finishing)
        parent_release(uplink->agent);
    timer_arm(uplink->redial, uplink->probe ? 0 : delay < most ? delay : most);
}

/* A new controller has the old port unless something else has taken it: then the rest are tried. */
static void on_closed(void *arg, int cause, const char *sentence)
{
    struct uplink *uplink = arg;
    const struct ticket *ticket = &uplink->agent->board->ticket;
    bool elsewhere = !link_is_open(uplink->link) && (cause == ECONNREFUSED || cause == EPROTO);
    bool reset = !uplink->probe && (cause == ECONNRESET || cause == EPIPE);

    /* A controller that stood still has welcomed nobody when it is killed. */
    if (uplink->welcomed || (reset && !link_is_open(uplink->link)))
        uplink->hung_up = reset;
    if (elsewhere && uplink->hung_up)
        note_contact(uplink);
    if (elsewhere && ports_controller(ticket->ports, ticket->identity.job, uplink->probe))
        uplink->probe++;
    else
        uplink->probe = 0;
    disconnect(uplink);
}

static void on_opened(void *arg)
{
    struct uplink *uplink = arg;
    const struct board *board = uplink->agent->board;
    json_t *hello = json_pack("{ss ss sI ss sI}", "type", "hello", "token", board->ticket.token,
                              "attempt", (json_int_t)board->ticket.attempt, "node", board->node,
                              "sent", (json_int_t)clock_steady());

    if (uplink->probe)
        uplink->port =
            ports_controller(board->ticket.ports, board->ticket.identity.job, uplink->probe - 1);
    uplink->probe = 0;
    link_send(uplink->link, hello);
    json_decref(hello);
}

/* The controller read its clock between our sending and now. */
static void take_clock(struct agent *agent, const json_t *order)
{
    int64_t sent = field_number(order, "sent");
    int64_t error = (clock_steady() - sent) / 2;

    uplink_send(agent, json_pack("{ss sI sI}", "type", "offset", "offset",
                                 (json_int_t)(field_number(order, "clock") - sent - error), "error",
                                 (json_int_t)error));
}

static void take_settings(struct agent *agent, const json_t *order)
{
    if (settings_decode(&agent->settings, field_text(order, "settings"), NULL) == 0)
        SERVICES_CALL(agent, settings_changed, agent);
    timer_arm(agent->uplink->beat, board_heartbeat(lost_after(agent->uplink)));
}

/* A host has one controller for a job at a time, so whichever answers is the right one, also if the
 * record was lost and it knows nothing of those before it. */
static void take_welcome(struct agent *agent, const json_t *order)
{
    struct uplink *uplink = agent->uplink;

    uplink->welcomed = uplink->ever_welcomed = true;
    uplink->hung_up = false;
    uplink->failures = 0;
    uplink->clock_due = 0;
    take_clock(agent, order);
    take_settings(agent, order);
    SERVICES_CALL(agent, linked, agent);
    if (uplink->finishing)
        send_done(uplink);
}

/* The controller does not know this attempt: not yet, or no longer. The node is not cut off. */
static void take_stranger(struct agent *agent, const json_t *order)
{
    if (field_flag(order, "replaced"))
        stopper_stop_all(agent, "a later attempt has replaced it", 0);
    note_contact(agent->uplink);
    link_hang_up(agent->uplink->link);
}

static void take_goodbye(struct agent *agent, const json_t *order)
{
    parent_release(agent);
}

static void on_heard(void *arg, const json_t *message)
{
    struct uplink *uplink = arg;

    for (const struct service *const *service = agent_services; message && *service; service++) {
        for (const struct order_handler *order = (*service)->orders; order && order->type;
             order++) {
            if (field_is(message, "type", order->type) && service_runs(*service, uplink->agent))
                order->handle(uplink->agent, message);
        }
    }
    if (uplink->welcomed)
        note_contact(uplink);
}

static void on_redial(evutil_socket_t unused, short what, void *arg)
{
    static const struct link_events events = {on_opened, on_heard, on_closed};
    struct uplink *uplink = arg;
    const struct ticket *ticket = &uplink->agent->board->ticket;
    uint16_t port = uplink->probe
                        ? ports_controller(ticket->ports, ticket->identity.job, uplink->probe - 1)
                        : uplink->port;
    int fd = tcp_connect(ticket->controller, port, uplink->failures, NULL);

    uplink->dialled = clock_steady();
    if (fd >= 0)
        uplink->link = link_create(uplink->agent->base, fd, &uplink->auth, false, HANDSHAKE_TIMEOUT,
                                   &events, uplink);
    if (!uplink->link)
        on_closed(uplink, errno, NULL);
}

/* TCP takes long to notice that a broken path is whole again, so a silent one is given up early. */
static void on_beat(evutil_socket_t fd, short what, void *arg)
{
    struct uplink *uplink = arg;
    int64_t beat = board_heartbeat(lost_after(uplink));
    int64_t now = clock_steady();
    bool silent = uplink->welcomed ? now - uplink->contact > lost_after(uplink) / 2
                                   : uplink->link && !link_reached_host(uplink->link) &&
                                         now - uplink->dialled > 2 * beat;

    timer_arm(uplink->beat, beat);
    if (silent) {
        uplink->probe = 0;
        disconnect(uplink);
    } else if (uplink->welcomed && now >= uplink->clock_due) {
        uplink->clock_due = now + CLOCK_INTERVAL;
        uplink_send(uplink->agent, json_pack("{ss sI}", "type", "clock", "sent", (json_int_t)now));
    } else if (uplink->welcomed) {
        link_send(uplink->link, NULL);
    }
}

static void on_give_up(evutil_socket_t fd, short what, void *arg)
{
    parent_release(arg);
}

void uplink_finish(struct agent *agent)
{
    struct uplink *uplink = agent->uplink;

    if (uplink->finishing)
        return;
    uplink->finishing = true;
    timer_arm(uplink->give_up, FINISH_TIMEOUT);
    if (!send_done(uplink) && !uplink->link)
        timer_arm(uplink->redial, 0);
}

static int start(struct agent *agent, struct error *error)
{
    struct uplink *uplink = malloc(sizeof(*uplink));
    const struct ticket *ticket = &agent->board->ticket;

    if (!uplink)
        return error_errno(error, "cannot start the uplink");
    *uplink = (struct uplink){
        .agent = agent,
        .auth.identity = ticket->identity,
        .port = ticket->port,
        .redial = evtimer_new(agent->base, on_redial, uplink),
        .beat = evtimer_new(agent->base, on_beat, uplink),
        .fence = evtimer_new(agent->base, on_fence, uplink),
        .give_up = evtimer_new(agent->base, on_give_up, agent),
    };
    if (!uplink->redial || !uplink->beat || !uplink->fence || !uplink->give_up)
        return error_errno(error, "cannot start the uplink");
    memcpy(uplink->auth.munge_socket, ticket->munge_socket, sizeof(ticket->munge_socket));
    agent->uplink = uplink;
    timer_arm(uplink->beat, board_heartbeat(lost_after(uplink)));
    on_redial(-1, 0, uplink);
    return 0;
}

const struct service agent_uplink_service = {
    .orders = (const struct order_handler[]){{"welcome", take_welcome},
                                             {"stranger", take_stranger},
                                             {"clock", take_clock},
                                             {"settings", take_settings},
                                             {"goodbye", take_goodbye},
                                             {0}},
    .start = start,
    .passive_too = true,
};
