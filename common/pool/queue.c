/* SPDX-License-Identifier: MIT */
/* Any waiting lease that fits is served, so room never lies idle for the sake of one that must wait
 * anyway. That alone would starve a large request. So as soon as the oldest would fit but for the
 * leases that came after it, its place is kept: it waits for its elders, then once for those that
 * passed it, and for nobody else. */
#include "common/pool/queue.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "common/pool/reclaim.h"

/* One pass over the queue. */
struct pass {
    struct queue *queue;
    struct tally *tally;
    int64_t now;
    int64_t steps;
    bool counted;
    size_t takeable;      /* how many leases queue_can_take; serving does not change that */
    struct lease *oldest; /* of those that must go on waiting */
    bool considered;      /* whether to keep its place */
    struct seat *kept;    /* taken from the queue while it is booked */
};

/* The search for the leases that must make room for another. */
struct eviction {
    struct pass *pass;
    struct lease *lease;
    struct lease **holders;
    size_t count;
    bool *unbooked;
    int64_t budget;
    bool explained;
};

static void forget_place(struct queue *queue)
{
    if (queue->kept_for)
        seats_free(queue->kept, queue->kept_for->request.bundle_count);
    queue->kept_for = NULL;
    queue->kept = NULL;
}

/* Only the oldest waiting lease and those before it bear on its place. */
static void doubt_place(struct queue *queue, const struct lease *changed)
{
    if (queue->kept_for && (!changed || changed->serial <= queue->kept_for->serial))
        forget_place(queue);
}

void queue_reconsider(struct queue *queue, const struct lease *lease)
{
    doubt_place(queue, lease);
    for (struct lease *other = queue->pending; other; other = other->next_pending)
        other->tried = false;
}

void queue_note_change(struct lease *lease)
{
    if (!lease->prev_changed)
        DL_APPEND2(lease->queue->changed, lease, prev_changed, next_changed);
}

static void drop_change(struct lease *lease)
{
    if (lease->prev_changed)
        DL_DELETE2(lease->queue->changed, lease, prev_changed, next_changed);
    lease->prev_changed = NULL;
}

struct lease *queue_take_change(struct queue *queue)
{
    struct lease *lease = queue->changed;

    if (lease)
        drop_change(lease);
    return lease;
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

void queue_add(struct queue *queue, struct lease *lease)
{
    lease->queue = queue;
    lease->serial = ++queue->serial;
    lease->state = LEASE_WAITING;
    lease->expires = NEVER;
    DL_APPEND(queue->leases, lease);
    add_pending(lease);
}

void queue_remove(struct lease *lease)
{
    doubt_place(lease->queue, lease);
    drop_change(lease);
    if (lease->state != LEASE_GRANTED)
        drop_pending(lease);
    DL_DELETE(lease->queue->leases, lease);
}

void queue_set_state(struct lease *lease, enum lease_state state)
{
    if (state == lease->state)
        return;
    if (lease->state == LEASE_GRANTED)
        add_pending(lease);
    else if (state == LEASE_GRANTED)
        drop_pending(lease);
    lease->state = state;
    lease->tried = false;
    doubt_place(lease->queue, lease);
    queue_note_change(lease);
}

void queue_set_expiry(struct lease *lease, int64_t expires, int64_t now)
{
    if (lease->expires <= now)
        doubt_place(lease->queue, lease);
    lease->expires = expires;
    lease->queue->expiry = MIN(lease->queue->expiry, expires);
    queue_note_change(lease);
}

bool queue_can_take(const struct lease *lease, int64_t now)
{
    return lease->seats && (lease->state == LEASE_ENDING || lease->expires <= now);
}

static struct seat *seat(struct pass *pass, const struct lease *lease, struct error *why)
{
    const struct offers *offers = tally_offers(pass->tally, lease->keep_off);
    struct placement placement = {0};
    struct seat *seats = NULL;

    if (placement_find(&lease->request, offers, PLACEMENT_STEPS, &placement, why) == FIT_YES &&
        !(seats = tally_seat(pass->tally, &lease->request, placement.spots)))
        error_set(why, "the controller is short of memory");
    pass->steps += placement.steps;
    placement_clear(&placement);
    return seats;
}

/* Books the holders but for those in `gone`, which may be NULL. */
static void suppose(struct eviction *eviction, const bool *gone)
{
    for (size_t i = 0; i < eviction->count; i++) {
        const struct lease *holder = eviction->holders[i];
        bool goes = gone && gone[i];

        if (goes && !eviction->unbooked[i])
            tally_unbook(eviction->pass->tally, &holder->request, holder->seats);
        if (!goes && eviction->unbooked[i])
            tally_book(eviction->pass->tally, &holder->request, holder->seats);
        eviction->unbooked[i] = goes;
    }
}

static bool fits_without(const bool *gone, void *arg)
{
    struct eviction *eviction = arg;
    struct lease *lease = eviction->lease;

    suppose(eviction, gone);

    /* The first test is against all that is on offer, so it is the one that says what is short. */
    enum fit fit =
        placement_find(&lease->request, tally_offers(eviction->pass->tally, lease->keep_off),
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
        suppose(eviction, gone);
        lease->seats = seat(pass, lease, &lease->why);
    }
    suppose(eviction, NULL);
    for (size_t i = 0; lease->seats && i < eviction->count; i++) {
        struct lease *holder = eviction->holders[i];

        if (!gone[i] || holder->state == LEASE_ENDING)
            continue;
        queue_set_state(holder, LEASE_ENDING);
        error_set(&holder->why, "lease %s was reclaimed for lease %s, %s after it expired",
                  holder->id, lease->id, duration_format(pass->now - holder->expires).text);
    }
}

static size_t count_takeable(struct pass *pass)
{
    bool all = pass->queue->any_expired;
    const struct lease *lease = all ? pass->queue->leases : pass->queue->pending;

    for (; !pass->counted && lease; lease = all ? lease->next : lease->next_pending)
        pass->takeable += queue_can_take(lease, pass->now);
    pass->counted = true;
    return pass->takeable;
}

static void reclaim_for(struct pass *pass, struct lease *lease)
{
    struct eviction eviction = {.pass = pass, .lease = lease, .budget = PLACEMENT_STEPS};
    size_t count = count_takeable(pass);

    if (count == 0)
        return;
    eviction.holders = calloc(count, sizeof(struct lease *));
    eviction.unbooked = calloc(2 * count, sizeof(bool));
    if (eviction.holders && eviction.unbooked) {
        for (struct lease *holder = pass->queue->leases; holder; holder = holder->next) {
            if (queue_can_take(holder, pass->now))
                eviction.holders[eviction.count++] = holder;
        }
        evict(&eviction, eviction.unbooked + count);
    }
    free(eviction.holders);
    free(eviction.unbooked);
}

/* Applies `change` to the holders that the oldest does not have to wait for. */
static void for_all_but_elders(struct pass *pass,
                               void (*change)(struct tally *, const struct request *,
                                              const struct seat *))
{
    bool younger = false;

    for (const struct lease *lease = pass->queue->leases; lease; lease = lease->next) {
        if (lease->seats && (younger || queue_can_take(lease, pass->now)))
            change(pass->tally, &lease->request, lease->seats);
        younger |= lease == pass->oldest;
    }
}

static void keep_place_of_oldest(struct pass *pass)
{
    struct queue *queue = pass->queue;
    const struct lease *passer = pass->oldest->next;

    pass->considered = true;
    while (passer && !passer->seats)
        passer = passer->next;
    if (!passer)
        return;
    if (queue->kept_for != pass->oldest) {
        forget_place(queue);
        for_all_but_elders(pass, tally_unbook);
        queue->kept_for = pass->oldest;
        queue->kept = seat(pass, pass->oldest, NULL);
        for_all_but_elders(pass, tally_book);
    } else if (queue->kept) {
        tally_book(pass->tally, &pass->oldest->request, queue->kept);
    }
    pass->kept = queue->kept;
    queue->kept = NULL;
}

static void serve(struct pass *pass, struct lease *lease)
{
    if (pass->oldest && !pass->considered)
        keep_place_of_oldest(pass);
    lease->seats = seat(pass, lease, &lease->why);
    if (!lease->seats)
        reclaim_for(pass, lease);
    lease->tried = true;
    if (lease->seats) {
        queue_set_state(lease, LEASE_CLAIMING);
        error_set(&lease->why, "the ranks of a lease that has ended are being stopped");
    } else if (pass->kept) {
        error_prefix(&lease->why, "room is kept for the older lease %s", pass->oldest->id);
    }
}

static void note_expiries(struct queue *queue, int64_t now)
{
    queue->expiry = NEVER;
    queue->any_expired = false;
    for (const struct lease *lease = queue->leases; lease; lease = lease->next) {
        if (lease->state == LEASE_GRANTED && lease->expires > now)
            queue->expiry = MIN(queue->expiry, lease->expires);
        queue->any_expired = queue->any_expired || lease->expires <= now;
    }
    queue_reconsider(queue, NULL);
}

bool queue_serve(struct queue *queue, struct tally *tally, int64_t now)
{
    struct pass pass = {.queue = queue, .tally = tally, .now = now};
    struct lease *lease = queue->pending;

    if (queue->expiry <= now)
        note_expiries(queue, now);
    for (; lease && pass.steps < PLACEMENT_STEPS; lease = lease->next_pending) {
        if (lease->state == LEASE_WAITING && !lease->tried)
            serve(&pass, lease);
        if (lease->state == LEASE_WAITING && !pass.oldest)
            pass.oldest = lease;
    }
    if (pass.kept) {
        tally_unbook(tally, &pass.oldest->request, pass.kept);
        if (queue->kept_for)
            queue->kept = pass.kept;
        else
            seats_free(pass.kept, pass.oldest->request.bundle_count);
    }
    return lease;
}
