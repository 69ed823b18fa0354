/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/client/session.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/os/file.h"
#include "common/wire/channel.h"
#include "common/wire/ports.h"
#include "common/wire/tcp.h"
#include "plugin/proto/messages.h"
#include "plugin/slurm/conf.h"

#define TIMEOUT (10 * SECOND)
#define PROBE_TIMEOUT SECOND
#define SILENT_PROBES_MAX 3
#define ADDRESSES_MAX 4
#define SRUN_HOSTS_MAX 3

struct session {
    int fd;
    struct endpoint endpoint;
    struct channel *channel;
    struct evbuffer *in;
    struct evbuffer *out;
    json_t *pushed; /* messages that arrived while waiting for a reply */
    int64_t last_received;
};

/* Waits for the socket, and sends or receives once. Fails with errno as session_receive does. */
static int transfer(struct session *session, int wake, int64_t deadline)
{
    size_t waiting = evbuffer_get_length(session->out);
    struct pollfd fds[] = {{session->fd, (short)(POLLIN | (waiting ? POLLOUT : 0)), 0},
                           {wake, POLLIN, 0}};
    char bytes[65536];
    ssize_t count = poll(fds, 2, clock_poll_timeout(deadline));

    if (count <= 0 || !fds[0].revents) {
        errno = count == 0 ? ETIMEDOUT : EINTR;
        return count < 0 ? 0 : -1;
    }
    if (fds[0].revents == POLLOUT) {
        count = send(session->fd, evbuffer_pullup(session->out, -1), waiting, MSG_NOSIGNAL);
        if (count > 0)
            return evbuffer_drain(session->out, (size_t)count);
    } else if ((count = read(session->fd, bytes, sizeof(bytes))) > 0) {
        session->last_received = clock_steady();
        return evbuffer_add(session->in, bytes, (size_t)count);
    }
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    errno = ECONNRESET;
    return -1;
}

static int await_event(struct session *session, enum channel_event wanted, json_t **message,
                       int wake, int64_t deadline, struct error *error)
{
    for (;;) {
        enum channel_event event = channel_read(session->channel, message, error);

        if (event == wanted)
            return 0;
        if (event == CHANNEL_BROKEN)
            return -1;
        if (event == CHANNEL_NEED_INPUT && transfer(session, wake, deadline) < 0)
            return error_errno(error, "no answer from the job's controller");
    }
}

/* A probed port may belong to another program that never sends, so its first byte has a short
 * timeout. */
static int handshake(struct session *session, struct error *error)
{
    int64_t now = clock_steady();

    if (transfer(session, -1, now + (session->endpoint.pid ? TIMEOUT : PROBE_TIMEOUT)) < 0)
        return error_errno(error, "no answer from the job's controller");
    return await_event(session, CHANNEL_OPENED, &(json_t *){NULL}, -1, now + TIMEOUT, error);
}

static struct session *connect_to(const struct endpoint *endpoint, struct error *error)
{
    struct auth_context auth = {.identity = endpoint->identity};
    struct session *session = malloc(sizeof(*session));

    if (!session) {
        error_errno(error, "cannot connect");
        return NULL;
    }
    snprintf(auth.munge_socket, sizeof(auth.munge_socket), "%s", conf_munge_socket());
    *session = (struct session){
        .endpoint = *endpoint, .in = evbuffer_new(), .out = evbuffer_new(), .pushed = json_array()};
    session->channel = channel_create(&auth, false, session->in, session->out);
    session->fd = tcp_connect(endpoint->host, endpoint->port, endpoint->address, error);
    if (session->in && session->out && session->channel && session->fd >= 0 &&
        handshake(session, error) == 0)
        return session;
    session_close(session);
    return NULL;
}

static struct session *probe_address(const struct job *job, const char *host, unsigned address,
                                     struct error *error)
{
    struct endpoint endpoint = {.identity = job->identity, .address = address};
    struct session *session = NULL;
    struct site site;
    int silent = 0;

    conf_site(&site);
    site_clear(&site);
    snprintf(endpoint.host, sizeof(endpoint.host), "%s", host);
    for (unsigned i = 0; !session && silent < SILENT_PROBES_MAX; i++) {
        endpoint.port = ports_controller(site.ports, job->identity.job, i);
        if (!endpoint.port)
            break;
        session = connect_to(&endpoint, error);
        if (!session && (errno == EACCES || errno == EHOSTUNREACH))
            break;
        silent += !session && errno == ETIMEDOUT;
    }
    return session;
}

/* A host's first address may be on a network that this one cannot reach. */
static struct session *probe_host(const struct job *job, const char *host, struct error *error)
{
    unsigned count = tcp_address_count(host);
    struct session *session = probe_address(job, host, 0, error);

    for (unsigned i = 1; !session && errno != EACCES && i < count && i < ADDRESSES_MAX; i++)
        session = probe_address(job, host, i, error);
    return session;
}

static struct session *probe_sruns(const struct job *job, struct error *error)
{
    json_t *hosts = job_srun_hosts(job->identity.job);
    struct session *session = NULL;
    int tries = 0;
    const char *host;
    json_t *unused;

    json_object_foreach(hosts, host, unused) {
        if (!session && strcmp(host, job->alloc_host) != 0 && tries++ < SRUN_HOSTS_MAX)
            session = probe_host(job, host, error);
    }
    json_decref(hosts);
    return session;
}

/* Tries each host that may have the controller: salloc's; the batch host, which is also where
 * salloc may open its shell; then the hosts of the job's sruns. */
static struct session *probe(const struct job *job, struct error *error)
{
    struct session *session = NULL;
    char address[HOST_MAX];

    errno = 0;
    if (!job->batch)
        session = probe_host(job, job->alloc_host, error);
    if (!session && errno != EACCES && *job->batch_host &&
        conf_node_address(job->batch_host, address, sizeof(address), error) == 0)
        session = probe_host(job, address, error);
    if (!session && errno != EACCES && !(session = probe_sruns(job, error))) {
        error_set(error, "job %s has no controller", job->label);
        errno = ESRCH;
    }
    return session;
}

/* Returns 1 with `endpoint` filled in if the controller is on this host, 0 with `job` filled in if
 * it is not, or -1. */
static int locate(const char *name, struct endpoint *endpoint, struct job *job, struct error *error)
{
    struct job_name parsed;

    if (job_name_parse(&parsed, name, error) < 0)
        return -1;

    bool plain = parsed.separator != '_';

    errno = ESRCH;
    if (plain && discover_local(endpoint, parsed.id) == 0)
        return 1;
    if (errno == ETIMEDOUT)
        return error_set(error, "the controller of job %s (pid %d) does not answer", name,
                         endpoint->pid);
    if (job_load(job, name, error) < 0)
        return -1;
    if (job->identity.uid != getuid() && getuid() != 0) {
        errno = EACCES;
        return error_set(error, "job %s belongs to another user", name);
    }
    if (job->phase == JOB_IS_PENDING || job->phase == JOB_IS_OVER) {
        errno = ESRCH;
        return error_set(error, "job %s is not running", name);
    }
    return (!plain || job->identity.job != parsed.id) &&
           discover_local(endpoint, job->identity.job) == 0;
}

struct session *session_find(const char *job, struct error *error)
{
    struct endpoint endpoint = {0};
    struct job loaded = {0};
    int here = locate(job, &endpoint, &loaded, error);

    if (here < 0)
        return NULL;
    return here ? connect_to(&endpoint, error) : probe(&loaded, error);
}

/* After a requeue, the previous run's controller may still be exiting. */
static void await_previous_run(const char *job)
{
    const char *current_job = getenv("SLURM_JOB_ID");
    const char *count = getenv("SLURM_RESTART_COUNT");
    int64_t deadline = clock_steady() + TIMEOUT;
    struct endpoint endpoint;

    while (count && current_job && strcmp(current_job, job) == 0 && clock_steady() < deadline &&
           discover_local(&endpoint, (uint32_t)strtoul(job, NULL, 10)) == 0 &&
           endpoint.identity.restarts < strtoul(count, NULL, 10))
        poll(NULL, 0, 50);
}

struct session *session_start(const char *job, pid_t owner_pid, int64_t restarts,
                              struct error *error)
{
    if (restarts == SESSION_ANY_RUN)
        await_previous_run(job);

    struct endpoint endpoint = {0};
    struct job loaded = {0};
    int here = locate(job, &endpoint, &loaded, error);

    if (here < 0)
        return NULL;
    if (restarts != SESSION_ANY_RUN &&
        (here ? endpoint.identity : loaded.identity).restarts != restarts) {
        error_set(error, "job %s has been requeued", job);
        errno = ESRCH;
        return NULL;
    }
    if (!here) {
        /* The controller belongs on the host of the job's owner process, so no other is probed. */
        if (!owner_pid)
            owner_pid = discover_owner(&loaded);

        struct session *session = owner_pid ? NULL : probe(&loaded, error);

        if (session || discover_start(&endpoint, &loaded, owner_pid, error) < 0)
            return session;
    }
    return connect_to(&endpoint, error);
}

void session_close(struct session *session)
{
    int saved = errno;

    if (!session)
        return;
    file_close(session->fd);
    channel_destroy(session->channel);
    if (session->in)
        evbuffer_free(session->in);
    if (session->out)
        evbuffer_free(session->out);
    json_decref(session->pushed);
    free(session);
    errno = saved;
}

const struct endpoint *session_endpoint(const struct session *session)
{
    return &session->endpoint;
}

int64_t session_ping(struct session *session)
{
    channel_write(session->channel, NULL, NULL);
    return session->last_received;
}

json_t *session_call(struct session *session, json_t *request, int64_t timeout, struct error *error)
{
    int64_t deadline = clock_steady() + timeout;
    int result = channel_write(session->channel, request, error);
    json_t *message = NULL;
    struct msg_refusal refusal;

    json_decref(request);
    /* A refusal has the same type as any other reply, and differs by its "error". */
    while (result == 0 &&
           (result = await_event(session, CHANNEL_MESSAGE, &message, -1, deadline, error)) == 0 &&
           !message_is(message, &msg_refusal))
        json_array_append_new(session->pushed, message);
    if (result < 0)
        return NULL;
    if (!json_object_get(message, "error")) {
        json_object_del(message, "type");
        return message;
    }
    if (MESSAGE_UNPACK(refusal, message, &refusal, error) == 0)
        error_set(error, "%s", refusal.error);
    json_decref(message);
    errno = EINVAL;
    return NULL;
}

json_t *session_receive(struct session *session, int wake, int64_t deadline)
{
    json_t *message = json_incref(json_array_get(session->pushed, 0));

    if (message)
        json_array_remove(session->pushed, 0);
    else
        await_event(session, CHANNEL_MESSAGE, &message, wake, deadline, NULL);
    return message;
}
