/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/client/tether.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "common/os/clock.h"

#define GREETING_PATIENCE (10 * SECOND)
#define PING_INTERVAL (3 * SECOND)
#define MISSED_PINGS_MAX 4
#define RETRY_FIRST (20 * MILLISECOND)
#define RETRY_MAX (30 * SECOND)
#define OPEN_TRIES 3

struct tether {
    char job[32];
    pid_t anchor;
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

static void drop(struct tether *tether)
{
    session_close(tether->session);
    tether->session = NULL;
    tether->next_turn = clock_steady() + tether->retry_delay;
    tether->retry_delay = tether->retry_delay < RETRY_MAX / 2 ? 2 * tether->retry_delay : RETRY_MAX;
}

static json_t *greet(struct tether *tether, struct error *error)
{
    json_t *reply = NULL;

    tether->session = tether->was_open
                          ? session_resume(tether->job, tether->anchor, tether->restarts, error)
                          : session_start(tether->job, tether->anchor, error);
    if (tether->session)
        reply =
            session_call(tether->session, json_incref(tether->greeting), GREETING_PATIENCE, error);
    if (!reply) {
        drop(tether);
        return NULL;
    }
    tether->was_open = true;
    tether->restarts = session_identity(tether->session)->restarts;
    tether->next_turn = clock_steady() + PING_INTERVAL;
    tether->missed_pings = 0;
    return reply;
}

static void take_turn(struct tether *tether)
{
    if (!tether->session) {
        json_decref(tether->greeted);
        tether->greeted = greet(tether, NULL);
        json_object_set_new(tether->greeted, "type", json_string("greeted"));
        return;
    }
    tether->missed_pings =
        session_ping(tether->session) < tether->pinged ? tether->missed_pings + 1 : 0;
    tether->pinged = clock_steady();
    tether->next_turn = tether->pinged + PING_INTERVAL;
    tether->retry_delay = RETRY_FIRST;
    if (tether->missed_pings == MISSED_PINGS_MAX) {
        session_kill(tether->session);
        tether->session = NULL;
        drop(tether);
    }
}

struct tether *tether_open(const char *job, pid_t anchor, json_t *greeting, json_t **reply,
                           struct error *error)
{
    struct tether *tether = malloc(sizeof(*tether));

    if (!tether) {
        error_errno(error, "cannot connect");
        json_decref(greeting);
        return NULL;
    }
    *tether = (struct tether){.anchor = anchor, .greeting = greeting, .retry_delay = RETRY_FIRST};
    snprintf(tether->job, sizeof(tether->job), "%s", job);
    /* The controller that was found may be dying. */
    for (int tries = 1; !(*reply = greet(tether, error)); tries++) {
        if (errno != ECONNRESET || tries == OPEN_TRIES) {
            tether_close(tether);
            return NULL;
        }
    }
    return tether;
}

void tether_close(struct tether *tether)
{
    int saved = errno;

    if (!tether)
        return;
    session_close(tether->session);
    json_decref(tether->greeting);
    json_decref(tether->greeted);
    free(tether);
    errno = saved;
}

struct session *tether_session(const struct tether *tether)
{
    return tether->session;
}

json_t *tether_call(struct tether *tether, json_t *request, int64_t timeout, struct error *error)
{
    int64_t deadline = clock_steady() + timeout;
    json_t *reply = NULL;
    int cause = ETIMEDOUT;

    error_set(error, "no answer from the job's controller");
    do {
        if (!tether->session) {
            if (tether->next_turn > deadline)
                break;
            poll(NULL, 0, clock_poll_timeout(tether->next_turn));
            take_turn(tether);
            continue;
        }
        reply =
            session_call(tether->session, json_incref(request), deadline - clock_steady(), error);
        cause = errno;
        if (reply || cause == EINVAL)
            break;
        drop(tether); /* also after a time-out: a late reply would answer the next request */
    } while (clock_steady() < deadline);
    json_decref(request);
    errno = cause;
    return reply;
}

json_t *tether_receive(struct tether *tether, int wake, int64_t deadline)
{
    for (;;) {
        int64_t until = deadline < tether->next_turn ? deadline : tether->next_turn;
        json_t *message = tether->greeted;

        tether->greeted = NULL;
        if (!message && tether->session) {
            message = session_receive(tether->session, wake, until);
        } else if (!message) {
            int ready = poll(&(struct pollfd){wake, POLLIN, 0}, 1, clock_poll_timeout(until));

            errno = ready > 0 ? EINTR : ETIMEDOUT;
        }
        if (message || errno == EINTR)
            return message;
        if (errno != ETIMEDOUT)
            drop(tether);
        else if (clock_steady() >= tether->next_turn)
            take_turn(tether);
        if (!tether->greeted && clock_steady() >= deadline) {
            errno = ETIMEDOUT;
            return NULL;
        }
    }
}
