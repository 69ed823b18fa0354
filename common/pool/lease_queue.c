/* SPDX-License-Identifier: MIT */
/* Any waiting lease that fits is placed, as in backfill. That alone would starve a large request.
 * So once the oldest would fit were it not for younger leases, its resources are reserved. It thus
 * waits for the older leases, then for those that have already overtaken it, and for no others. */
#include "common/pool/lease_queue.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "common/pool/reclaim.h"

/* One pass over the queue. */
struct pass {
    struct lease_queue *queue;
    struct pool_usage *usage;
    int64_t now;
    int64_t steps;
    bool counted;
    size_t reclaimable;    /* how many leases are reclaimable; a pass does not change that */
    struct lease *oldest;  /* the oldest lease that is still waiting */
    bool reservation_done; /* reserve_for_oldest has run */
    struct bundle_alloc *reserved; /* the queue's reservation, while it is counted in `usage` */
};

/* The search for the leases to reclaim for `lease`. */
struct eviction {
    struct pass *pass;
    struct lease *lease;
    struct lease **holders;
    size_t count;
    bool *subtracted;
    int64_t budget;
    bool explained;
};

static void drop_reservation(struct lease_queue *queue)
{
    if (queue->reserved_for)
        bundle_allocs_free(queue->reserved, queue->reserved_for->request.bundle_count);
    queue->reserved_for = NULL;
    queue->reserved = NULL;
}

/* The reservation depends only on its own lease and on older ones. */
static void invalidate_reservation(struct lease_queue *queue, const struct lease *changed)
{
    if (queue->reserved_for && (!changed || changed->serial <= queue->reserved_for->serial))
        drop_reservation(queue);
}

void lease_queue_retry(struct lease_queue *queue, const struct lease *lease)
{
    invalidate_reservation(queue, lease);
    for (struct lease *other = queue->pending; other; other = other->next_pending)
        other->tried = false;
}

void lease_set_changed(struct lease *lease)
{
    if (!lease->prev_changed)
        DL_APPEND2(lease->queue->changed, lease, prev_changed, next_changed);
}

void lease_queue_clear_changed(struct lease *lease)
{
    if (lease->prev_changed)
        DL_DELETE2(lease->queue->changed, lease, prev_changed, next_changed);
    lease->prev_changed = NULL;
}

static void add_pending(struct lease *lease)
{
    struct lease **pending = &lease->queue->pending;
    struct lease *older = *pending ? (*pending)->prev_pending : NULL;

    while (older && older->serial > lease->serial)
        older = older == *pending ? NULL : older->prev_pending;
    DL_APPEND_ELEM2(*pending, older, lease, prev_pending, next_pending);
}

static void drop_pending(struct lease *lease)
{
    DL_DELETE2(lease->queue->pending, lease, prev_pending, next_pending);
}

void lease_queue_add(struct lease_queue *queue, struct lease *lease)
{
    lease->queue = queue;
    lease->serial = ++queue->serial;
    lease->state = LEASE_WAITING;
    lease->expires = NEVER;
    DL_APPEND(queue->leases, lease);
    add_pending(lease);
}

void lease_queue_remove(struct lease *lease)
{
    invalidate_reservation(lease->queue, lease);
    lease_queue_clear_changed(lease);
    if (lease->state != LEASE_GRANTED)
        drop_pending(lease);
    DL_DELETE(lease->queue->leases, lease);
}

void lease_queue_set_state(struct lease *lease, enum lease_state state)
{
    if (state == lease->state)
        return;
    if (lease->state == LEASE_GRANTED)
        add_pending(lease);
    else if (state == LEASE_GRANTED)
        drop_pending(lease);
    lease->state = state;
    lease->tried = false;
    invalidate_reservation(lease->queue, lease);
    lease_set_changed(lease);
}

void lease_queue_set_expiry(struct lease *lease, int64_t expires, int64_t now)
{
    if (lease->expires <= now)
        invalidate_reservation(lease->queue, lease);
    lease->expires = expires;
    lease->queue->expiry = MIN(lease->queue->expiry, expires);
    lease_set_changed(lease);
}

bool lease_is_reclaimable(const struct lease *lease, int64_t now)
{
    return lease->allocs && (lease->state == LEASE_ENDING || lease->expires <= now);
}

static struct bundle_alloc *allocate(struct pass *pass, const struct lease *lease,
                                     struct error *why)
{
    const struct offers *offers = pool_usage_offers(pass->usage, lease->excluded);
    struct placement placement = {0};
    struct bundle_alloc *allocs = NULL;

    if (placement_find(&lease->request, offers, PLACEMENT_STEPS, &placement, why) == FIT_YES &&
        !(allocs = pool_usage_allocate(pass->usage, &lease->request, placement.locations)))
        error_set(why, "the controller is short of memory");
    pass->steps += placement.steps;
    placement_clear(&placement);
    return allocs;
}

/* Makes the usage count all holders except those in `gone`, which may be NULL. */
static void assume_gone(struct eviction *eviction, const bool *gone)
{
    for (size_t i = 0; i < eviction->count; i++) {
        const struct lease *holder = eviction->holders[i];
        bool goes = gone && gone[i];

        if (goes != eviction->subtracted[i])
            pool_usage_add(eviction->pass->usage, &holder->request, holder->allocs, goes ? -1 : 1);
        eviction->subtracted[i] = goes;
    }
}

static bool fits_without(const bool *gone, void *arg)
{
    struct eviction *eviction = arg;
    struct lease *lease = eviction->lease;

    assume_gone(eviction, gone);

    /* The first test has all holders gone, so its error message says what is really short. */
    enum fit fit =
        placement_find(&lease->request, pool_usage_offers(eviction->pass->usage, lease->excluded),
                       eviction->budget, NULL, eviction->explained ? NULL : &lease->why);

    eviction->explained = true;
    if (fit == FIT_UNKNOWN) {
        eviction->pass->steps += eviction->budget;
        eviction->budget /= 2;
    }
    return fit == FIT_YES;
}

static int by_expiry(const void *left, const void *right)
{
    const struct lease *a = *(const struct lease *const *)left;
    const struct lease *b = *(const struct lease *const *)right;

    if ((a->state == LEASE_ENDING) != (b->state == LEASE_ENDING))
        return a->state == LEASE_ENDING ? -1 : 1;
    return a->expires == b->expires ? strcmp(a->id, b->id) : a->expires < b->expires ? -1 : 1;
}

static void evict(struct eviction *eviction, bool *gone)
{
    struct pass *pass = eviction->pass;
    struct lease *lease = eviction->lease;

    qsort(eviction->holders, eviction->count, sizeof(struct lease *), by_expiry);
    if (reclaim_choose(eviction->count, fits_without, eviction, gone)) {
        assume_gone(eviction, gone);
        lease->allocs = allocate(pass, lease, &lease->why);
    }
    assume_gone(eviction, NULL);
    for (size_t i = 0; lease->allocs && i < eviction->count; i++) {
        struct lease *holder = eviction->holders[i];

        if (!gone[i] || holder->state == LEASE_ENDING)
            continue;
        lease_queue_set_state(holder, LEASE_ENDING);
        error_set(&holder->why, "lease %s was reclaimed for lease %s, %s after it expired",
                  holder->id, lease->id, duration_format(pass->now - holder->expires).text);
    }
}

static size_t count_reclaimable(struct pass *pass)
{
    bool all = pass->queue->any_expired;
    const struct lease *lease = all ? pass->queue->leases : pass->queue->pending;

    for (; !pass->counted && lease; lease = all ? lease->next : lease->next_pending)
        pass->reclaimable += lease_is_reclaimable(lease, pass->now);
    pass->counted = true;
    return pass->reclaimable;
}

static void reclaim_for(struct pass *pass, struct lease *lease)
{
    struct eviction eviction = {.pass = pass, .lease = lease, .budget = PLACEMENT_STEPS};
    size_t count = count_reclaimable(pass);

    if (count == 0)
        return;
    eviction.holders = calloc(count, sizeof(struct lease *));
    eviction.subtracted = calloc(2 * count, sizeof(bool));
    if (eviction.holders && eviction.subtracted) {
        for (struct lease *holder = pass->queue->leases; holder; holder = holder->next) {
            if (lease_is_reclaimable(holder, pass->now))
                eviction.holders[eviction.count++] = holder;
        }
        evict(&eviction, eviction.subtracted + count);
    }
    free(eviction.holders);
    free(eviction.subtracted);
}

/* Adds to the usage, times `sign`, the holders that the oldest does not have to wait for. */
static void add_younger_and_reclaimable(struct pass *pass, int sign)
{
    bool younger = false;

    for (const struct lease *lease = pass->queue->leases; lease; lease = lease->next) {
        if (lease->allocs && (younger || lease_is_reclaimable(lease, pass->now)))
            pool_usage_add(pass->usage, &lease->request, lease->allocs, sign);
        younger |= lease == pass->oldest;
    }
}

static void reserve_for_oldest(struct pass *pass)
{
    struct lease_queue *queue = pass->queue;
    const struct lease *younger = pass->oldest->next;

    pass->reservation_done = true;
    while (younger && !younger->allocs)
        younger = younger->next;
    if (!younger)
        return;
    if (queue->reserved_for != pass->oldest) {
        drop_reservation(queue);
        add_younger_and_reclaimable(pass, -1);
        queue->reserved_for = pass->oldest;
        queue->reserved = allocate(pass, pass->oldest, NULL);
        add_younger_and_reclaimable(pass, 1);
    } else if (queue->reserved) {
        pool_usage_add(pass->usage, &pass->oldest->request, queue->reserved, 1);
    }
    pass->reserved = queue->reserved;
    queue->reserved = NULL;
}

static void try_lease(struct pass *pass, struct lease *lease)
{
    if (pass->oldest && !pass->reservation_done)
        reserve_for_oldest(pass);
    lease->allocs = allocate(pass, lease, &lease->why);
    if (!lease->allocs)
        reclaim_for(pass, lease);
    lease->tried = true;
    if (lease->allocs) {
        lease_queue_set_state(lease, LEASE_CLAIMING);
        error_set(&lease->why, "the ranks of a lease that has ended are being stopped");
    } else if (pass->reserved) {
        error_prefix(&lease->why, "room is kept for the older lease %s", pass->oldest->id);
    }
}

static void update_expiry(struct lease_queue *queue, int64_t now)
{
    queue->expiry = NEVER;
    queue->any_expired = false;
    for (const struct lease *lease = queue->leases; lease; lease = lease->next) {
        if (lease->state == LEASE_GRANTED && lease->expires > now)
            queue->expiry = MIN(queue->expiry, lease->expires);
        queue->any_expired = queue->any_expired || lease->expires <= now;
    }
    lease_queue_retry(queue, NULL);
}

bool lease_queue_schedule(struct lease_queue *queue, struct pool_usage *usage, int64_t now)
{
    struct pass pass = {.queue = queue, .usage = usage, .now = now};
    struct lease *lease = queue->pending;

    if (queue->expiry <= now)
        update_expiry(queue, now);
    for (; lease && pass.steps < PLACEMENT_STEPS; lease = lease->next_pending) {
        if (lease->state == LEASE_WAITING && !lease->tried)
            try_lease(&pass, lease);
        if (lease->state == LEASE_WAITING && !pass.oldest)
            pass.oldest = lease;
    }
    if (pass.reserved) {
        pool_usage_add(usage, &pass.oldest->request, pass.reserved, -1);
        if (queue->reserved_for)
            queue->reserved = pass.reserved;
        else
            bundle_allocs_free(pass.reserved, pass.oldest->request.bundle_count);
    }
    return lease;
}
