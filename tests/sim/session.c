/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/sim/session.h"

#include <signal.h>

#include "common/wire/field.h"
#include "common/wire/link.h"
#include "common/wire/tcp.h"
#include "tests/sim/job.h"
#include "tests/sim/kernel.h"
#include "tests/sim/network.h"

#define RETRY_DELAY (20 * MILLISECOND)
#define PING_INTERVAL (3 * SECOND)
#define MISSED_PINGS_MAX 4

struct sim_session {
    struct sim_process *process;
    struct link *link;
    json_t *greeting;
    bool ready; /* it is connected, and the greeting has been answered */
    json_t *request;
    int missed_pings;
    struct sim_timer deadline;
    sim_handler *on_greeted;
    sim_handler *on_reply;
    sim_handler *on_message;
    void *arg;
};

static void connect_session(void *arg);

static void drop_link(struct sim_session *session)
{
    if (!session->link)
        return;
    link_destroy(session->link);
    session->link = NULL;
    session->ready = false;
    sim_after(session->process, RETRY_DELAY, connect_session, session);
}

static void become_ready(struct sim_session *session)
{
    session->ready = true;
    if (session->request)
        link_send(session->link, session->request);
}

static void on_opened(void *arg)
{
    struct sim_session *session = arg;

    if (session->greeting)
        link_send(session->link, session->greeting);
    else
        become_ready(session);
}

static void end_call(struct sim_session *session, const json_t *reply)
{
    json_decref(session->request);
    session->request = NULL;
    sim_disarm(&session->deadline);
    session->on_reply(session->arg, reply);
}

static void on_heard(void *arg, const json_t *message)
{
    struct sim_session *session = arg;
    sim_handler *on_greeted = session->on_greeted;

    session->missed_pings = 0;
    if (!field_is(message, "type", "reply")) {
        if (message && session->on_message)
            session->on_message(session->arg, message);
    } else if (!session->ready) {
        session->on_greeted = NULL;
        become_ready(session);
        if (on_greeted)
            on_greeted(session->arg, message);
    } else if (session->request) {
        end_call(session, message);
    } else {
        sim_fail("%s gets a reply to no request", session->process->name);
    }
}

static void on_closed(void *session, int cause, const char *sentence)
{
    drop_link(session);
}

static void connect_session(void *arg)
{
    static const struct link_events events = {on_opened, on_heard, on_closed};
    struct sim_session *session = arg;

    sim_need_controller();
    session->missed_pings = 0;
    session->link = link_create(NULL, tcp_connect("", sim_network.port, 0, NULL), NULL, false, DAY,
                                &events, session);
}

static void ping(void *arg)
{
    struct sim_session *session = arg;

    sim_after(session->process, PING_INTERVAL, ping, session);
    if (session->link && session->missed_pings++ == MISSED_PINGS_MAX)
        sim_signal(sim_job.controller, SIGKILL);
    else if (link_is_open(session->link))
        link_send(session->link, NULL);
}

/* A late reply would be taken for that to the next request, so the link goes. */
static void on_deadline(void *session)
{
    sim_trace("gives up its request");
    drop_link(session);
    end_call(session, NULL);
}

struct sim_session *sim_open_session(const char *name, json_t *greeting, sim_handler *on_greeted,
                                     sim_handler *on_message, void *arg)
{
    struct sim_session *session = sim_alloc(sizeof(*session));
    struct sim_process *process = sim_spawn(&sim_job.batch_host, "%s", name);

    *session = (struct sim_session){
        .process = process,
        .greeting = greeting,
        .deadline = {.owner = process, .fire = on_deadline, .arg = session},
        .on_greeted = on_greeted,
        .on_message = on_message,
        .arg = arg,
    };
    sim_after(process, 0, connect_session, session);
    sim_after(process, PING_INTERVAL, ping, session);
    return session;
}

void sim_call(struct sim_session *session, json_t *request, int64_t timeout, sim_handler *on_reply)
{
    if (session->request)
        sim_fail("%s has two requests open", session->process->name);
    session->request = request;
    session->on_reply = on_reply;
    sim_arm(&session->deadline, timeout);
    if (session->ready)
        link_send(session->link, request);
}

struct sim_process *sim_session_process(const struct sim_session *session)
{
    return session->process;
}

void sim_close_session(struct sim_session *session)
{
    sim_exit(session->process, 0);
}
