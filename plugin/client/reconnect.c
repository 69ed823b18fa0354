/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/client/reconnect.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/os/clock.h"

#define OPEN_TIMEOUT (10 * SECOND)
#define PING_INTERVAL (3 * SECOND)
#define MISSED_PINGS_MAX 4
#define RETRY_FIRST (20 * MILLISECOND)
#define RETRY_MAX (30 * SECOND)
#define OPEN_TRIES 3

struct reconnect {
    char job[32];
    pid_t owner_pid;
    int64_t restarts; /* the job's restart count at the first connection, or SESSION_ANY_RUN */
    json_t *opening;
    json_t *reopened; /* the latest reply to `opening`, until reconnect_receive returns it */
    struct session *session;
    int64_t next_action; /* when to ping or reconnect */
    int64_t retry_delay;
    int64_t pinged;
    int missed_pings; /* a count, since a timeout would expire while the job is suspended */
};

static void disconnect(struct reconnect *reconnect)
{
    session_close(reconnect->session);
    reconnect->session = NULL;
    reconnect->next_action = clock_steady() + reconnect->retry_delay;
    reconnect->retry_delay = MIN(2 * reconnect->retry_delay, RETRY_MAX);
}

static json_t *connect_and_open(struct reconnect *reconnect, struct error *error)
{
    json_t *reply = NULL;

    reconnect->session =
        session_start(reconnect->job, reconnect->owner_pid, reconnect->restarts, error);
    if (reconnect->session)
        reply =
            session_call(reconnect->session, json_incref(reconnect->opening), OPEN_TIMEOUT, error);
    if (!reply) {
        disconnect(reconnect);
        return NULL;
    }
    reconnect->restarts = session_endpoint(reconnect->session)->identity.restarts;
    reconnect->next_action = clock_steady() + PING_INTERVAL;
    reconnect->missed_pings = 0;
    return reply;
}

static void ping_or_reconnect(struct reconnect *reconnect)
{
    if (!reconnect->session) {
        json_decref(reconnect->reopened);
        reconnect->reopened = connect_and_open(reconnect, NULL);
        return;
    }
    reconnect->missed_pings =
        session_ping(reconnect->session) < reconnect->pinged ? reconnect->missed_pings + 1 : 0;
    reconnect->pinged = clock_steady();
    reconnect->next_action = reconnect->pinged + PING_INTERVAL;
    reconnect->retry_delay = RETRY_FIRST;
    if (reconnect->missed_pings == MISSED_PINGS_MAX) {
        pid_t pid = session_endpoint(reconnect->session)->pid;

        /* A hung controller on this host would keep another from taking its place. */
        if (pid > 0)
            kill(pid, SIGKILL);
        disconnect(reconnect);
    }
}

struct reconnect *reconnect_open(const char *job, pid_t owner_pid, json_t *request, json_t **reply,
                                 struct error *error)
{
    struct reconnect *reconnect = malloc(sizeof(*reconnect));

    if (!reconnect) {
        error_errno(error, "cannot connect");
        json_decref(request);
        return NULL;
    }
    *reconnect = (struct reconnect){.owner_pid = owner_pid,
                                    .restarts = SESSION_ANY_RUN,
                                    .opening = request,
                                    .retry_delay = RETRY_FIRST};
    snprintf(reconnect->job, sizeof(reconnect->job), "%s", job);
    /* The controller that was found may be dying. */
    for (int tries = 1; !(*reply = connect_and_open(reconnect, error)); tries++) {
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
    json_decref(reconnect->opening);
    json_decref(reconnect->reopened);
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
            if (reconnect->next_action > deadline)
                break;
            poll(NULL, 0, clock_poll_timeout(reconnect->next_action));
            ping_or_reconnect(reconnect);
            continue;
        }
        reply = session_call(reconnect->session, json_incref(request), deadline - clock_steady(),
                             error);
        cause = errno;
        if (reply || cause == EINVAL)
            break;
        disconnect(reconnect); /* even on a timeout: a late reply would answer the next request */
    } while (clock_steady() < deadline);
    json_decref(request);
    errno = cause;
    return reply;
}

/* Every pushed message has a type, and session_call removes that of a reply. */
bool reconnect_is_reopened(const json_t *message)
{
    return !json_object_get(message, "type");
}

json_t *reconnect_receive(struct reconnect *reconnect, int wake, int64_t deadline)
{
    for (;;) {
        int64_t until = MIN(deadline, reconnect->next_action);
        json_t *message = reconnect->reopened;

        reconnect->reopened = NULL;
        if (!message && reconnect->session) {
            message = session_receive(reconnect->session, wake, until);
        } else if (!message) {
            int ready = poll(&(struct pollfd){wake, POLLIN, 0}, 1, clock_poll_timeout(until));

            errno = ready > 0 ? EINTR : ETIMEDOUT;
        }
        if (message || errno == EINTR)
            return message;
        if (errno != ETIMEDOUT)
            disconnect(reconnect);
        else if (clock_steady() >= reconnect->next_action)
            ping_or_reconnect(reconnect);
        if (!reconnect->reopened && clock_steady() >= deadline) {
            errno = ETIMEDOUT;
            return NULL;
        }
    }
}
