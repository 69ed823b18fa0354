/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/pool/alloc_sync.h"

#include <stdlib.h>

#include <utlist.h>

#include "common/os/clock.h"
#include "plugin/controller/peer.h"
#include "plugin/controller/pool/schedule.h"
#include "plugin/controller/pool/store.h"
#include "plugin/controller/pool/unknown_steps.h"
#include "plugin/controller/work_queue.h"
#include "plugin/slurm/allocation.h"

/* A job can lose nodes with no notice to us: its user shrinks it, or one fails under --no-kill. */
#define REFRESH_INTERVAL (10 * SECOND)

struct deferred {
    struct deferred *prev, *next;
    struct request_handler handler;
    struct peer *peer;
    json_t *request;
};

struct alloc_sync {
    struct pool *pool;
    struct deferred *deferred;
    bool blocked;
    bool loading;
    int64_t load_started;

    /* While `loading`, these belong to the work queue's thread. */
    uint32_t job;
    bool lists_steps;
    json_t *steps;
    struct offers allocation;
    struct error error;
    int result;
};

struct alloc_sync *alloc_sync_create(struct pool *pool)
{
    struct alloc_sync *sync = must(calloc(1, sizeof(*sync)));

    sync->pool = pool;
    sync->job = pool->controller->job.identity.job;
    return sync;
}

static void remove_deferred(struct alloc_sync *sync, struct deferred *deferred)
{
    DL_DELETE(sync->deferred, deferred);
    json_decref(deferred->request);
    free(deferred);
}

static void answer_deferred(struct alloc_sync *sync)
{
    while (sync->deferred && !sync->blocked) {
        struct deferred *first = sync->deferred;
        struct error error = sync->pool->table ? (struct error){0} : sync->error;
        union message message;
        json_t *reply = NULL;

        if (sync->pool->table &&
            message_unpack(first->handler.type, first->request, &message, &error) == 0)
            reply = first->handler.handle(sync->pool->controller, first->peer, &message, &error);
        if (!reply)
            peer_refuse(first->peer, error.text);
        else if (reply != REPLY_LATER)
            peer_reply(first->peer, reply);
        remove_deferred(sync, first);
    }
}

static void create_table(struct alloc_sync *sync)
{
    struct pool *pool = sync->pool;
    const char *custom = settings_text(&pool->controller->settings, SETTING_RESOURCES);

    if (custom && offers_add_resources(&sync->allocation, custom, &sync->error) < 0) {
        error_prefix(&sync->error, "--mesh-resources");
        return;
    }
    pool->table = must(lease_table_create(&sync->allocation));
    store_restore(pool->store);
    unknown_steps_check(pool->unknown_steps, sync->steps);
}

static void close_lost_nodes(struct alloc_sync *sync)
{
    const struct offers *total = lease_table_total(sync->pool->table);
    struct error why;

    for (uint32_t n = 0; sync->allocation.count < total->count && n < total->count; n++) {
        if (total->nodes[n].closed || offers_find(&sync->allocation, total->nodes[n].node) >= 0)
            continue;
        error_set(&why, "the job no longer has %s", total->nodes[n].node);
        lease_table_close_node(sync->pool->table, n, why.text);
    }
}

static void run_load(void *arg)
{
    struct alloc_sync *sync = arg;

    sync->result = allocation_load(sync->job, &sync->allocation, &sync->error);
    sync->steps =
        sync->result == 0 && sync->lists_steps ? unknown_steps_list(sync->job) : json_array();
}

static void end_load(void *arg)
{
    struct alloc_sync *sync = arg;

    sync->loading = false;
    if (sync->result == 0 && sync->pool->table)
        close_lost_nodes(sync);
    else if (sync->result == 0)
        create_table(sync);
    offers_clear(&sync->allocation);
    json_decref(sync->steps);
    pool_schedule(sync->pool);
    answer_deferred(sync);
}

void alloc_sync_refresh(struct alloc_sync *sync)
{
    int64_t now = clock_steady();

    if (sync->loading || (sync->pool->table && now - sync->load_started < REFRESH_INTERVAL))
        return;
    sync->load_started = now;
    sync->lists_steps = !sync->pool->table && !store_recovered_all(sync->pool->store);
    sync->loading = true;
    work_queue_add(sync->pool->controller->slurm, run_load, end_load, sync);
}

bool alloc_sync_defer(struct alloc_sync *sync, struct peer *peer, const union message *message,
                      pool_handler *handle)
{
    alloc_sync_refresh(sync);
    if (sync->pool->table && !sync->blocked)
        return false;

    struct deferred *deferred = must(malloc(sizeof(*deferred)));

    *deferred = (struct deferred){.handler = {message->type, handle},
                                  .peer = peer,
                                  .request = json_deep_copy(peer_message(peer))};
    DL_APPEND(sync->deferred, deferred);
    return true;
}

void alloc_sync_block(struct alloc_sync *sync)
{
    sync->blocked = true;
}

void alloc_sync_unblock(struct alloc_sync *sync)
{
    sync->blocked = false;
    answer_deferred(sync);
}

void alloc_sync_peer_gone(struct alloc_sync *sync, const struct peer *peer)
{
    struct deferred *deferred, *next;

    DL_FOREACH_SAFE(sync->deferred, deferred, next) {
        if (deferred->peer == peer)
            remove_deferred(sync, deferred);
    }
}
