/* SPDX-License-Identifier: MIT */
/* Any waiting lease that fits is served, so room never lies idle for the sake of one that must wait
 * anyway. That alone would starve a large request. So as soon as the oldest would fit but for the
 * leases that came after it, its place is kept: it waits for its elders, then once for those that
 * passed it, and for nobody else. */
#include "common/pool/queue.h"

#include <stdlib.h>
#include <string.h>

#include "common/pool/reclaim.h"

/* One pass over the queue. */
struct pass {
    struct lease *leases;
    struct tally *tally;
    int64_t now;
    int64_t steps;
    size_t takeable;      /* how many leases queue_can_take; serving does not change that */
    struct lease *oldest; /* of those that must go on waiting */
    bool considered;      /* whether to keep its place */
    struct seat *kept;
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
        holder->state = LEASE_ENDING;
        error_set(&holder->why, "lease %s was reclaimed for lease %s, %s after it expired",
                  holder->id, lease->id, duration_format(pass->now - holder->expires).text);
    }
}

static void reclaim_for(struct pass *pass, struct lease *lease)
{
    struct eviction eviction = {.pass = pass, .lease = lease, .budget = PLACEMENT_STEPS};
    size_t count = pass->takeable;

    if (count == 0)
        return;
    eviction.holders = calloc(count, sizeof(struct lease *));
    eviction.unbooked = calloc(2 * count, sizeof(bool));
    if (eviction.holders && eviction.unbooked) {
        for (struct lease *holder = pass->leases; holder; holder = holder->next) {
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

    for (const struct lease *lease = pass->leases; lease; lease = lease->next) {
        if (lease->seats && (younger || queue_can_take(lease, pass->now)))
            change(pass->tally, &lease->request, lease->seats);
        younger |= lease == pass->oldest;
    }
}

static void keep_place_of_oldest(struct pass *pass)
{
    const struct lease *passer = pass->oldest->next;

    pass->considered = true;
    while (passer && !passer->seats)
        passer = passer->next;
    if (!passer)
        return;
    for_all_but_elders(pass, tally_unbook);
    pass->kept = seat(pass, pass->oldest, NULL);
    for_all_but_elders(pass, tally_book);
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
        lease->state = LEASE_CLAIMING;
        error_set(&lease->why, "the ranks of a lease that has ended are being stopped");
    } else if (pass->kept) {
        error_prefix(&lease->why, "room is kept for the older lease %s", pass->oldest->id);
    }
}

bool queue_serve(struct lease *leases, struct tally *tally, int64_t now)
{
    struct pass pass = {.leases = leases, .tally = tally, .now = now};
    struct lease *lease = leases;

    for (const struct lease *holder = leases; holder; holder = holder->next)
        pass.takeable += queue_can_take(holder, now);
    for (; lease && pass.steps < PLACEMENT_STEPS; lease = lease->next) {
        if (lease->state == LEASE_WAITING && !lease->tried)
            serve(&pass, lease);
        if (lease->state == LEASE_WAITING && !pass.oldest)
            pass.oldest = lease;
    }
    if (pass.kept) {
        tally_unbook(tally, &pass.oldest->request, pass.kept);
        seats_free(pass.kept, pass.oldest->request.bundle_count);
    }
    return lease;
}
