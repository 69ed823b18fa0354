/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/work_queue.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "common/os/file.h"
#include "plugin/controller/controller.h"

struct work {
    void (*run)(void *arg);
    void (*done)(void *arg);
    void *arg;
    struct work *prev, *next;
};

struct work_queue {
    pthread_mutex_t lock;
    pthread_cond_t wanted;
    struct work *waiting;
    struct work *finished;
    int wakeup;
};

static void *run_thread(void *arg)
{
    struct work_queue *queue = arg;

    pthread_mutex_lock(&queue->lock);
    for (;;) {
        while (!queue->waiting)
            pthread_cond_wait(&queue->wanted, &queue->lock);

        struct work *item = queue->waiting;

        DL_DELETE(queue->waiting, item);
        pthread_mutex_unlock(&queue->lock);
        if (item->run)
            item->run(item->arg);
        pthread_mutex_lock(&queue->lock);
        DL_APPEND(queue->finished, item);
        eventfd_write(queue->wakeup, 1);
    }
    return NULL;
}

static void on_wakeup(evutil_socket_t fd, short what, void *arg)
{
    struct work_queue *queue = arg;
    struct work *item;
    struct work *next;

    eventfd_read(fd, &(eventfd_t){0});
    pthread_mutex_lock(&queue->lock);

    struct work *finished = queue->finished;

    queue->finished = NULL;
    pthread_mutex_unlock(&queue->lock);
    DL_FOREACH_SAFE(finished, item, next) {
        if (item->done)
            item->done(item->arg);
        free(item);
    }
}

struct work_queue *work_queue_create(struct event_base *base, struct error *error)
{
    struct work_queue *queue = must(malloc(sizeof(*queue)));
    pthread_t thread;

    *queue = (struct work_queue){.lock = PTHREAD_MUTEX_INITIALIZER,
                                 .wanted = PTHREAD_COND_INITIALIZER,
                                 .wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (queue->wakeup < 0 || (errno = pthread_create(&thread, NULL, run_thread, queue)) != 0) {
        error_errno(error, "cannot start a thread");
        file_close(queue->wakeup);
        free(queue);
        return NULL;
    }
    event_add(must(event_new(base, queue->wakeup, EV_READ | EV_PERSIST, on_wakeup, queue)), NULL);
    return queue;
}

void work_queue_add(struct work_queue *queue, void (*run)(void *arg), void (*done)(void *arg),
                    void *arg)
{
    struct work *item = must(malloc(sizeof(*item)));

    *item = (struct work){.run = run, .done = done, .arg = arg};
    pthread_mutex_lock(&queue->lock);
    DL_APPEND(queue->waiting, item);
    pthread_cond_signal(&queue->wanted);
    pthread_mutex_unlock(&queue->lock);
}
