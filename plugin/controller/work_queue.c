/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/work_queue.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <utlist.h>

struct task {
    void (*run)(void *arg);
    void (*done)(void *arg);
    void *arg;
    struct task *prev, *next;
};

struct work_queue {
    pthread_mutex_t lock;
    pthread_cond_t wanted;
    struct task *waiting;
    struct task *finished;
    int bell;
};

static void *work(void *arg)
{
    struct work_queue *worker = arg;

    pthread_mutex_lock(&worker->lock);
    for (;;) {
        while (!worker->waiting)
            pthread_cond_wait(&worker->wanted, &worker->lock);

        struct task *task = worker->waiting;

        DL_DELETE(worker->waiting, task);
        pthread_mutex_unlock(&worker->lock);
        if (task->run)
            task->run(task->arg);
        pthread_mutex_lock(&worker->lock);
        DL_APPEND(worker->finished, task);
        eventfd_write(worker->bell, 1);
    }
    return NULL;
}

static void on_bell(evutil_socket_t fd, short what, void *arg)
{
    struct work_queue *worker = arg;
    struct task *task;
    struct task *next;

    eventfd_read(fd, &(eventfd_t){0});
    pthread_mutex_lock(&worker->lock);

    struct task *finished = worker->finished;

    worker->finished = NULL;
    pthread_mutex_unlock(&worker->lock);
    DL_FOREACH_SAFE(finished, task, next) {
        if (task->done)
            task->done(task->arg);
        free(task);
    }
}

struct work_queue *work_queue_create(struct event_base *base, struct error *error)
{
    struct work_queue *worker = malloc(sizeof(*worker));
    int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    struct event *event =
        worker && bell >= 0 ? event_new(base, bell, EV_READ | EV_PERSIST, on_bell, worker) : NULL;
    pthread_t thread;

    if (event) {
        *worker = (struct work_queue){
            .lock = PTHREAD_MUTEX_INITIALIZER, .wanted = PTHREAD_COND_INITIALIZER, .bell = bell};
        errno = pthread_create(&thread, NULL, work, worker);
        if (errno == 0) {
            event_add(event, NULL);
            return worker;
        }
        event_free(event);
    }
    error_errno(error, "cannot start a thread");
    if (bell >= 0)
        close(bell);
    free(worker);
    return NULL;
}

int work_queue_add(struct work_queue *worker, void (*run)(void *arg), void (*done)(void *arg),
                   void *arg)
{
    struct task *task = malloc(sizeof(*task));

    if (!task)
        return -1;
    *task = (struct task){.run = run, .done = done, .arg = arg};
    pthread_mutex_lock(&worker->lock);
    DL_APPEND(worker->waiting, task);
    pthread_cond_signal(&worker->wanted);
    pthread_mutex_unlock(&worker->lock);
    return 0;
}
