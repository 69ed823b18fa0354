/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/client/reconnect.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "common/os/clock.h"

#define GREETING_TIMEOUT (10 * SECOND)
#define PING_INTERVAL (3 * SECOND)
#define MISSED_PINGS_MAX 4
#define RETRY_FIRST (20 * MILLISECOND)
#define RETRY_MAX (30 * SECOND)
#define OPEN_TRIES 3

struct reconnect {
    char job[32];
    pid_t owner_pid;
    bool was_open;
    uint32_t restarts; /* of the job, when it was first open */
    json_t *greeting;
    json_t *greeted; /* the reply to a repeated greeting, until it is received */
    struct session *session;
    int64_t next_turn; /* to ping, or to connect again */
    int64_t retry_delay;
    int64_t pinged;
    int missed_pings; /* counted, and not timed, so that a suspended job blames nobody */
};

static void drop(struct reconnect *reconnect)
{
    session_close(reconnect->session);
    reconnect->session = NULL;
    reconnect->next_turn = clock_steady() + reconnect->retry_delay;
    reconnect->retry_delay =
        reconnect->retry_delay < RETRY_MAX / 2 ? 2 * reconnect->retry_delay : RETRY_MAX;
}

static json_t *greet(struct reconnect *reconnect, struct error *error)
{
    json_t *reply = NULL;

    reconnect->session =
        reconnect->was_open
            ? session_resume(reconnect->job, reconnect->owner_pid, reconnect->restarts, error)
            : session_start(reconnect->job, reconnect->owner_pid, error);
    if (reconnect->session)
        reply = session_call(reconnect->session, json_incref(reconnect->greeting), GREETING_TIMEOUT,
                             error);
    if (!reply) {
        drop(reconnect);
        return NULL;
    }
    reconnect->was_open = true;
    reconnect->restarts = session_identity(reconnect->session)->restarts;
    reconnect->next_turn = clock_steady() + PING_INTERVAL;
    reconnect->missed_pings = 0;
    return reply;
}

static void take_turn(struct reconnect *reconnect)
{
    if (!reconnect->session) {
        json_decref(reconnect->greeted);
        reconnect->greeted = greet(reconnect, NULL);
        json_object_set_new(reconnect->greeted, "type", json_string("greeted"));
        return;
    }
    reconnect->missed_pings =
        session_ping(reconnect->session) < reconnect->pinged ? reconnect->missed_pings + 1 : 0;
    reconnect->pinged = clock_steady();
    reconnect->next_turn = reconnect->pinged + PING_INTERVAL;
    reconnect->retry_delay = RETRY_FIRST;
    if (reconnect->missed_pings == MISSED_PINGS_MAX) {
        session_kill(reconnect->session);
        reconnect->session = NULL;
        drop(reconnect);
    }
}

struct reconnect *reconnect_open(const char *job, pid_t owner_pid, json_t *greeting, json_t **reply,
                                 struct error *error)
{
    struct reconnect *reconnect = malloc(sizeof(*reconnect));

    if (!reconnect) {
        error_errno(error, "cannot connect");
        json_decref(greeting);
        return NULL;
    }
    *reconnect = (struct reconnect){
        .owner_pid = owner_pid, .greeting = greeting, .retry_delay = RETRY_FIRST};
    snprintf(reconnect->job, sizeof(reconnect->job), "%s", job);
    /* The controller that was found may be dying. */
    for (int tries = 1; !(*reply = greet(reconnect, error)); tries++) {
        if (errno != ECONNRESET || tries == OPEN_TRIES) {
            reconnect_close(reconnect);
            return NULL;
        }
    }
    return reconnect;
}

void reconnect_close(struct reconnect *reconnect)
{
    int saved = errno;

    if (!reconnect)
        return;
    session_close(reconnect->session);
    json_decref(reconnect->greeting);
    json_decref(reconnect->greeted);
    free(reconnect);
    errno = saved;
}

struct session *reconnect_session(const struct reconnect *reconnect)
{
    return reconnect->session;
}

json_t *reconnect_call(struct reconnect *reconnect, json_t *request, int64_t timeout,
                       struct error *error)
{
    int64_t deadline = clock_steady() + timeout;
    json_t *reply = NULL;
    int cause = ETIMEDOUT;

    error_set(error, "no answer from the job's controller");
    do {
        if (!reconnect->session) {
            if (reconnect->next_turn > deadline)
                break;
            poll(NULL, 0, clock_poll_timeout(reconnect->next_turn));
            take_turn(reconnect);
            continue;
        }
        reply = session_call(reconnect->session, json_incref(request), deadline - clock_steady(),
                             error);
        cause = errno;
        if (reply || cause == EINVAL)
            break;
        drop(reconnect); /* also after a time-out: a late reply would answer the next request */
    } while (clock_steady() < deadline);
    json_decref(request);
    errno = cause;
    return reply;
}

json_t *reconnect_receive(struct reconnect *reconnect, int wake, int64_t deadline)
{
    for (;;) {
        int64_t until = deadline < reconnect->next_turn ? deadline : reconnect->next_turn;
        json_t *message = reconnect->greeted;

        reconnect->greeted = NULL;
        if (!message && reconnect->session) {
            message = session_receive(reconnect->session, wake, until);
        } else if (!message) {
            int ready = poll(&(struct pollfd){wake, POLLIN, 0}, 1, clock_poll_timeout(until));

            errno = ready > 0 ? EINTR : ETIMEDOUT;
        }
        if (message || errno == EINTR)
            return message;
        if (errno != ETIMEDOUT)
            drop(reconnect);
        else if (clock_steady() >= reconnect->next_turn)
            take_turn(reconnect);
        if (!reconnect->greeted && clock_steady() >= deadline) {
            errno = ETIMEDOUT;
            return NULL;
        }
    }
}
