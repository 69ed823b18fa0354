/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/crew.h"

#include <pthread.h>
#include <stdlib.h>

#define STACK_SIZE ((size_t)1024 * 1024)

struct crew {
    _Atomic uint64_t next;
    uint64_t end;
    crew_worker *worker;
    void *arg;
    struct meter *meter;
    atomic_bool failed;
    struct fault *fault;
};

static void *work(void *data)
{
    struct crew *crew = data;
    struct fault fault = {0};

    if (crew->worker(crew, crew->arg, &fault) < 0 && !atomic_exchange(&crew->failed, true)) {
        *crew->fault = fault;
        crew->meter->halted = true;
    }
    return NULL;
}

int crew_run(unsigned threads, uint64_t first, uint64_t end, crew_worker *worker, void *arg,
             struct meter *meter, struct fault *fault)
{
    struct crew crew = {first, end, worker, arg, meter, false, fault};
    pthread_t *helpers = calloc(threads, sizeof(*helpers));
    pthread_attr_t attributes;
    unsigned started = 0;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    while (helpers && started + 1 < threads &&
           pthread_create(&helpers[started], &attributes, work, &crew) == 0)
        started++;
    pthread_attr_destroy(&attributes);
    work(&crew);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    free(helpers);
    return crew.failed ? -1 : 0;
}

bool crew_next(struct crew *crew, uint64_t *task)
{
    *task = crew->next++;
    return *task < crew->end;
}
