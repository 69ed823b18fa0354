/* SPDX-License-Identifier: MIT */
/* Barrier, minimum and abort: the rank's side of common/wire/collective.h. */
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "common/os/abstract.h"
#include "common/os/file.h"
#include "common/text/sanitize.h"
#include "common/wire/collective.h"
#include "contrib/libsmesh/last_error.h"
#include "contrib/libsmesh/rank_env.h"
#include "contrib/libsmesh/smesh.h"

/* The timeout counts polls and not clock time, so that suspending the job does not use it up. */
#define POLL_MILLISECONDS 100
#define TIMEOUT_SECONDS 60
#define TIMEOUT_POLLS (TIMEOUT_SECONDS * 1000 / POLL_MILLISECONDS)

/* The uid that root has when seen from inside a user namespace. */
#define UID_UNMAPPED 65534

static pthread_mutex_t round_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct collective last;
static struct error broken; /* why a collective failed; all later ones fail too */
static atomic_bool aborted;

/* Returns 0 with a final reply, or -1. errno EAGAIN means that the caller should reconnect. */
static int exchange(int fd, const struct collective_packet *request,
                    struct collective_packet *reply, int *idle_polls)
{
    const struct address *to = &rank_env()->agent;

    if (connect(fd, (const struct sockaddr *)&to->name, to->length) < 0)
        return -1;
    if (!abstract_peer_is(fd, geteuid()) && !abstract_peer_is(fd, UID_UNMAPPED)) {
        errno = EPERM;
        return -1;
    }

    bool open = send(fd, request, sizeof(*request), MSG_NOSIGNAL) == sizeof(*request);

    while (open && *idle_polls < TIMEOUT_POLLS) {
        int ready = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, POLL_MILLISECONDS);

        if (ready <= 0) {
            *idle_polls += ready == 0;
            continue;
        }
        open = recv(fd, reply, sizeof(*reply), 0) == sizeof(*reply);
        if (open && reply->kind != COLLECTIVE_WAIT)
            return 0;
        if (open)
            *idle_polls = 0;
    }
    errno = EAGAIN;
    return -1;
}

/* slurmstepd keeps the socket while it replaces a dead agent, so the request is just sent again. */
static int call_agent(struct collective_packet request, struct collective_packet *reply,
                      struct error *error)
{
    request.version = COLLECTIVE_VERSION;
    request.rank = (uint32_t)rank_env()->rank;
    for (int idle_polls = 0; idle_polls < TIMEOUT_POLLS; idle_polls++) {
        int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        int result = fd < 0 ? -1 : exchange(fd, &request, reply, &idle_polls);

        file_close(fd);
        if (result == 0 && reply->kind == COLLECTIVE_DONE)
            return 0;
        if (result == 0)
            return error_set(error, "%.*s", (int)sizeof(reply->text), reply->text);
        if (errno != EAGAIN)
            return error_errno(error, "cannot reach this node's mesh agent (MESH_AGENT)");
        poll(NULL, 0, POLL_MILLISECONDS);
    }
    return error_set(error, "this node's mesh agent has not answered for %ds: see `smesh status`",
                     TIMEOUT_SECONDS);
}

static int run_round(int64_t *value)
{
    struct collective_packet reply = {0};

    if (call_agent((struct collective_packet){.kind = COLLECTIVE_ASK, .last = last}, &reply,
                   &broken) < 0 ||
        call_agent((struct collective_packet){.kind = COLLECTIVE_OFFER,
                                              .last = reply.last,
                                              .value = *value},
                   &reply, &broken) < 0)
        return -1;
    last = reply.last;
    *value = last.minimum;
    return 0;
}

int smesh_minimum(int64_t *value)
{
    if (rank_env_check_collectives() < 0)
        return -1;
    if (aborted)
        return FAIL(ECANCELED, "this rank has aborted the mesh");
    if (rank_env()->size == 1)
        return 0;
    pthread_mutex_lock(&round_mutex);

    int result = broken.text[0] || run_round(value) < 0 ? FAIL(ECANCELED, "%s", broken.text) : 0;

    pthread_mutex_unlock(&round_mutex);
    return result;
}

int smesh_barrier(void)
{
    return smesh_minimum(&(int64_t){INT64_MAX});
}

void smesh_abort(int exit_code, const char *message)
{
    struct collective_packet request = {
        .kind = COLLECTIVE_ABORT,
        .value = exit_code >= 1 && exit_code <= 255 ? exit_code : 1,
    };
    struct collective_packet reply = {0};

    if (atomic_exchange(&aborted, true))
        return;
    sanitize_string(request.text, sizeof(request.text),
                    message && *message ? message : "no reason was given");
    if (!rank_env()->agent.length || call_agent(request, &reply, NULL) < 0)
        fprintf(stderr, "%s: %s\n", program_invocation_short_name, request.text);
}
