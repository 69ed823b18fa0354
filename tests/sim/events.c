/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/sim/events.h"

#include <assert.h>
#include <event2/buffer.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "plugin/controller/work_queue.h"
#include "tests/sim/kernel.h"

#define PACKET_MAX 16384

struct event_base {
    struct sim_process *process;
};

struct event {
    int fd;
    short what;
    event_callback_fn callback;
    void *arg;
    bool once;                 /* it is freed after its callback */
    struct sim_socket *socket; /* while it is watched */
    struct sim_timer readable;
    struct sim_timer timeout;
};

struct work_queue {
    int64_t busy_until;
};

struct work_item {
    void (*run)(void *arg);
    void (*done)(void *arg);
    void *arg;
};

DECLARE_REAL(pthread_create);

int64_t sim_work_time = 2 * MILLISECOND;

struct event_base *sim_event_base(void)
{
    struct event_base *base = sim_alloc(sizeof(*base));

    base->process = sim_current;
    return base;
}

static void leave_loop(void *process)
{
    sim_exit(process, 0);
}

FAKE(int, event_base_loopbreak, struct event_base *base)
{
    base->process->stopped = true;
    sim_after(NULL, 0, leave_loop, base->process);
    return 0;
}

static void dispatch(struct event *event, short what)
{
    struct event copy = *event;

    if (event->once)
        event_free(event);
    else if (!(event->what & EV_PERSIST))
        event_del(event);
    else if (what == EV_READ)
        sim_arm(&event->readable, 0); /* it fires again for as long as there is more to read */
    copy.callback(copy.fd, what, copy.arg);
}

static void on_readable(void *arg)
{
    struct event *event = arg;

    if (sim_is_readable(event->socket))
        dispatch(event, EV_READ);
}

static void on_timeout(void *event)
{
    dispatch(event, EV_TIMEOUT);
}

FAKE(struct event *, event_new, struct event_base *base, int fd, short what,
     event_callback_fn callback, void *arg)
{
    struct event *event = sim_alloc(sizeof(*event));

    assert(!(what & (EV_WRITE | EV_SIGNAL)));
    *event = (struct event){
        .fd = fd,
        .what = what,
        .callback = callback,
        .arg = arg,
        .readable = {.owner = base->process, .fire = on_readable, .arg = event, .is_io = true},
        .timeout = {.owner = base->process, .fire = on_timeout, .arg = event},
    };
    return event;
}

FAKE(int, event_add, struct event *event, const struct timeval *timeout)
{
    if (event->what & EV_READ) {
        event->socket = sim_socket_of(event->readable.owner, event->fd);
        assert(event->socket);
        event->socket->reader = &event->readable;
        if (sim_is_readable(event->socket))
            sim_arm(&event->readable, 0);
    }
    if (timeout)
        sim_arm(&event->timeout, timeout->tv_sec * SECOND + timeout->tv_usec);
    return 0;
}

FAKE(int, event_del, struct event *event)
{
    if (event->socket && event->socket->reader == &event->readable)
        event->socket->reader = NULL;
    event->socket = NULL;
    sim_disarm(&event->readable);
    sim_disarm(&event->timeout);
    return 0;
}

FAKE(void, event_free, struct event *event)
{
    event_del(event);
    free(event);
}

FAKE(void, event_active, struct event *event, int what, short calls)
{
    sim_arm(&event->timeout, 0);
}

FAKE(int, event_pending, const struct event *event, short what, struct timeval *when)
{
    return what & ((event->timeout.armed ? EV_TIMEOUT : 0) | (event->socket ? EV_READ : 0));
}

FAKE(int, event_get_fd, const struct event *event)
{
    return event->fd;
}

FAKE(int, event_base_once, struct event_base *base, int fd, short what, event_callback_fn callback,
     void *arg, const struct timeval *timeout)
{
    struct event *event = event_new(base, fd, what, callback, arg);

    event->once = true;
    return event_add(event, timeout || fd >= 0 ? timeout : &(struct timeval){0});
}

FAKE(int, evutil_make_socket_nonblocking, int fd)
{
    return 0;
}

FAKE(int, evbuffer_read, struct evbuffer *buffer, int fd, int most)
{
    char bytes[PACKET_MAX];
    ssize_t size = sim_receive(sim_socket_of(sim_current, fd), bytes, sizeof(bytes));

    if (size > 0)
        evbuffer_add(buffer, bytes, (size_t)size);
    return (int)size;
}

FAKE(struct work_queue *, work_queue_create, struct event_base *base, struct error *error)
{
    return sim_alloc(sizeof(struct work_queue));
}

static void finish_item(void *arg)
{
    struct work_item *item = arg;

    if (item->done)
        item->done(item->arg);
    free(item);
}

static void run_item(void *arg)
{
    struct work_item *item = arg;

    if (item->run)
        item->run(item->arg);
    sim_after(sim_current, 0, finish_item, item);
}

/* An item has all its effect at the end of its time, so a kill before that loses it. */
FAKE(void, work_queue_add, struct work_queue *queue, void (*run)(void *), void (*done)(void *),
     void *arg)
{
    struct work_item *item = sim_alloc(sizeof(*item));

    *item = (struct work_item){run, done, arg};
    queue->busy_until = MAX(queue->busy_until, sim_now) + (run ? sim_delay(1, sim_work_time) : 1);
    sim_after(sim_current, queue->busy_until - sim_now, run_item, item);
}

/* The controller waits for the thread that reads the record, so that can run at once. libFuzzer has
 * a real thread. */
FAKE(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
     void *arg)
{
    if (!sim_current)
        return REAL(pthread_create)(thread, attributes, run, arg);
    run(arg);
    return 0;
}

FAKE(int, pthread_timedjoin_np, pthread_t thread, void **result, const struct timespec *deadline)
{
    return 0;
}
