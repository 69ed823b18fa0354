/* SPDX-License-Identifier: MIT */
#include "common/wire/link.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/os/timer.h"

#define BACKLOG_MAX (2 * (size_t)CHANNEL_FRAME_MAX)
#define READ_SIZE 65536

struct link {
    int fd;
    struct channel *channel;
    struct evbuffer *in;
    struct evbuffer *out;
    struct event *readable;
    struct event *writable;
    struct event *close_timer; /* closes the link with `cause` */
    int cause;
    bool closing;
    bool *destroyed; /* tells on_readable that a callback has destroyed the link */
    const struct link_events *events;
    void *arg;
};

static void schedule_close(struct link *link, int cause)
{
    link->cause = cause;
    event_del(link->writable);
    timer_arm(link->close_timer, 0);
}

static void on_close_timer(evutil_socket_t fd, short what, void *arg)
{
    struct link *link = arg;

    link->events->closed(link->arg, link->cause, strerror(link->cause));
}

static void flush(struct link *link)
{
    if (evbuffer_get_length(link->out) > 0 && evbuffer_write(link->out, link->fd) < 0 &&
        errno != EAGAIN && errno != EINTR)
        schedule_close(link, errno);
    else if (evbuffer_get_length(link->out) > BACKLOG_MAX)
        schedule_close(link, ENOBUFS);
    else if (evbuffer_get_length(link->out) > 0)
        event_add(link->writable, NULL);
    else if (link->closing)
        schedule_close(link, ECONNABORTED);
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
    flush(arg);
}

/* Returns whether there may be more to deliver. */
static bool deliver(struct link *link)
{
    struct error error;
    json_t *message = NULL;
    enum channel_event event = channel_read(link->channel, &message, &error);

    if (event == CHANNEL_BROKEN) {
        link->events->closed(link->arg, errno, error.text);
    } else if (event == CHANNEL_OPENED) {
        event_del(link->close_timer);
        link->events->opened(link->arg);
    } else if (event != CHANNEL_NEED_INPUT) {
        link->events->received(link->arg, message);
        json_decref(message);
    }
    return event > CHANNEL_NEED_INPUT;
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    struct link *link = arg;
    char bytes[READ_SIZE];
    ssize_t count = read(fd, bytes, sizeof(bytes));
    bool destroyed = false;

    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (count <= 0 || evbuffer_add(link->in, bytes, (size_t)count) < 0) {
        link->cause = count == 0 ? ECONNRESET : errno;
        on_close_timer(fd, what, link);
        return;
    }
    link->destroyed = &destroyed;
    while (deliver(link) && !destroyed)
        continue;
    if (!destroyed) {
        link->destroyed = NULL;
        flush(link);
    }
}

struct link *link_create(struct event_base *base, int fd, const struct auth_context *auth,
                         bool server, int64_t timeout, const struct link_events *events, void *arg)
{
    struct link *link = malloc(sizeof(*link));

    if (!link) {
        close(fd);
        return NULL;
    }
    *link = (struct link){
        .fd = fd,
        .in = evbuffer_new(),
        .out = evbuffer_new(),
        .readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, link),
        .writable = event_new(base, fd, EV_WRITE, on_writable, link),
        .close_timer = evtimer_new(base, on_close_timer, link),
        .cause = ETIMEDOUT,
        .events = events,
        .arg = arg,
    };
    if (link->in && link->out && link->readable && link->writable && link->close_timer)
        link->channel = channel_create(auth, server, link->in, link->out);
    if (!link->channel || event_add(link->readable, NULL) < 0) {
        link_destroy(link);
        return NULL;
    }
    timer_arm(link->close_timer, timeout);
    flush(link);
    return link;
}

void link_destroy(struct link *link)
{
    if (!link)
        return;
    if (link->destroyed)
        *link->destroyed = true;
    timer_free(link->readable);
    timer_free(link->writable);
    timer_free(link->close_timer);
    channel_destroy(link->channel);
    if (link->in)
        evbuffer_free(link->in);
    if (link->out)
        evbuffer_free(link->out);
    close(link->fd);
    free(link);
}

bool link_is_open(const struct link *link)
{
    return link && channel_is_open(link->channel);
}

bool link_reached_host(const struct link *link)
{
    struct sockaddr_storage address;

    return getpeername(link->fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) == 0;
}

bool link_try_send(struct link *link, const json_t *message)
{
    if (channel_write(link->channel, message, NULL) < 0)
        return false;
    flush(link);
    return true;
}

void link_send(struct link *link, const json_t *message)
{
    if (!link_try_send(link, message))
        schedule_close(link, EMSGSIZE);
}

void link_hang_up(struct link *link)
{
    link->closing = true;
    flush(link);
}
