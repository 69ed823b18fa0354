/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/thread_pool.h"

#include <pthread.h>
#include <stdlib.h>

#define STACK_SIZE ((size_t)1024 * 1024)

struct thread_pool {
    _Atomic uint64_t next;
    uint64_t end;
    thread_pool_body *body;
    void *arg;
    struct progress *progress;
    atomic_bool failed;
    struct fault *fault;
};

static void *thread_main(void *data)
{
    struct thread_pool *pool = data;
    struct fault fault = {0};

    if (pool->body(pool, pool->arg, &fault) < 0 && !atomic_exchange(&pool->failed, true)) {
        *pool->fault = fault;
        pool->progress->cancelled = true;
    }
    return NULL;
}

int thread_pool_run(struct context *ctx, const struct share *share, unsigned threads,
                    thread_pool_body *body, void *arg, struct fault *fault)
{
    struct thread_pool pool = {
        share->first, share->first + share->count, body, arg, &ctx->progress, false, fault};
    pthread_t *others = calloc(threads, sizeof(*others));
    pthread_attr_t attributes;
    unsigned started = 0;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    while (others && started + 1 < threads &&
           pthread_create(&others[started], &attributes, thread_main, &pool) == 0)
        started++;
    pthread_attr_destroy(&attributes);
    thread_main(&pool);
    while (started > 0)
        pthread_join(others[--started], NULL);
    free(others);
    return pool.failed ? -1 : 0;
}

bool thread_pool_next(struct thread_pool *pool, uint64_t *item)
{
    *item = pool->next++;
    return *item < pool->end;
}
