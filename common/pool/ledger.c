/* SPDX-License-Identifier: MIT */
#include "common/pool/ledger.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "common/pool/queue.h"

struct ledger {
    struct offers total;
    struct tally *tally;
    struct queue queue;
    void *ids; /* a tsearch tree of the leases' */
    uint32_t lease_count;
    int64_t *vacated;        /* for each node, until when the leases that are gone had it */
    bool *scratch;           /* one for each node */
    struct error why_paused; /* or "" */
    bool stopped;
    struct error why_stopped;
};

struct ledger *ledger_create(const struct offers *total)
{
    struct ledger *ledger = calloc(1, sizeof(*ledger));

    if (!ledger)
        return NULL;
    ledger->queue.expiry = NEVER;
    ledger->vacated = calloc(total->count + 1, sizeof(*ledger->vacated));
    ledger->scratch = calloc(total->count + 1, sizeof(*ledger->scratch));
    if (ledger->vacated && ledger->scratch && offers_copy(&ledger->total, total) == 0)
        ledger->tally = tally_create(&ledger->total);
    if (ledger->tally)
        return ledger;
    ledger_destroy(ledger);
    return NULL;
}

static int by_id(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void free_lease(struct ledger *ledger, struct lease *lease)
{
    queue_remove(lease);
    tdelete(lease->id, &ledger->ids, by_id);
    ledger->lease_count--;
    seats_free(lease->seats, lease->request.bundle_count);
    request_clear(&lease->request);
    free(lease->keep_off);
    free(lease);
}

void ledger_destroy(struct ledger *ledger)
{
    struct lease *lease, *next;

    if (!ledger)
        return;
    DL_FOREACH_SAFE(ledger->queue.leases, lease, next)
        free_lease(ledger, lease);
    tally_destroy(ledger->tally);
    offers_clear(&ledger->total);
    free(ledger->vacated);
    free(ledger->scratch);
    free(ledger);
}

const struct offers *ledger_total(const struct ledger *ledger)
{
    return &ledger->total;
}

struct lease *ledger_leases(const struct ledger *ledger)
{
    return ledger->queue.leases;
}

struct lease *ledger_find(const struct ledger *ledger, const char *id)
{
    char **found = tfind(id, &ledger->ids, by_id);

    return found ? (struct lease *)(*found - offsetof(struct lease, id)) : NULL;
}

struct lease *ledger_pending(const struct ledger *ledger)
{
    return ledger->queue.pending;
}

struct lease *ledger_take_change(struct ledger *ledger)
{
    return queue_take_change(&ledger->queue);
}

void ledger_note_change(struct lease *lease)
{
    queue_note_change(lease);
}

/* Whether the empty pool would hold a request. */
static int check_possible(struct ledger *ledger, const struct request *request,
                          const bool *keep_off, struct error *error)
{
    struct offers *total = &ledger->total;

    if (ledger->stopped)
        return error_set(error, "the pool has stopped: %s", ledger->why_stopped.text);
    for (uint32_t n = 0; keep_off && n < total->count; n++) {
        ledger->scratch[n] = total->nodes[n].closed;
        total->nodes[n].closed |= keep_off[n];
    }

    enum fit fit = placement_find(request, total, PLACEMENT_STEPS, NULL, error);

    for (uint32_t n = 0; keep_off && n < total->count; n++)
        total->nodes[n].closed = ledger->scratch[n];
    if (fit == FIT_NO)
        return error_prefix(error, LEDGER_NEVER_FITS "%s",
                            keep_off ? " on the nodes that the step may use" : "");
    return fit == FIT_YES ? 0 : -1;
}

static int set_keep_off(const struct ledger *ledger, struct lease *lease, const bool *keep_off,
                        struct error *error)
{
    bool *copy = keep_off ? calloc(ledger->total.count + 1, sizeof(*copy)) : NULL;

    if (keep_off && !copy)
        return error_errno(error, "cannot hold the lease");
    if (copy)
        memcpy(copy, keep_off, ledger->total.count * sizeof(*copy));
    free(lease->keep_off);
    lease->keep_off = copy;
    return 0;
}

static struct lease *add(struct ledger *ledger, const char *id, struct request *request,
                         int64_t ttl, const bool *keep_off, struct error *error)
{
    if (ledger->lease_count == LEASES_MAX) {
        error_set(error, "the job has too many leases: the limit is %d, so release some",
                  LEASES_MAX);
        return NULL;
    }

    if (strlen(id) >= LEASE_ID_SIZE || ledger_find(ledger, id)) {
        error_set(error, "the lease's id is too long, or is taken");
        return NULL;
    }

    struct lease *lease = calloc(1, sizeof(*lease));

    if (lease)
        snprintf(lease->id, sizeof(lease->id), "%s", id);
    if (!lease || set_keep_off(ledger, lease, keep_off, error) < 0 ||
        !tsearch(lease->id, &ledger->ids, by_id)) {
        error_errno(error, "cannot hold the lease");
        free(lease ? lease->keep_off : NULL);
        free(lease);
        return NULL;
    }
    error_set(&lease->why, "it has not had its turn yet");
    lease->request = *request;
    lease->ttl = ttl;
    *request = (struct request){0};
    queue_add(&ledger->queue, lease);
    ledger->lease_count++;
    return lease;
}

struct lease *ledger_ask(struct ledger *ledger, const char *id, struct request *request,
                         int64_t ttl, const bool *keep_off, struct error *error)
{
    if (check_possible(ledger, request, keep_off, error) < 0)
        return NULL;
    return add(ledger, id, request, ttl, keep_off, error);
}

static bool is_of_pool(const struct offers *total, const struct request *request,
                       const struct seat *seats)
{
    for (int r = 0; r < resources_count(&request->resources); r++) {
        if (resources_find(&total->resources, resources_name(&request->resources, r)) < 0)
            return false;
    }
    for (const struct seat *seat = seats; seat < seats + request->bundle_count; seat++) {
        if (seat->spot.node >= total->count)
            return false;

        const struct offer *offer = &total->nodes[seat->spot.node];

        if (offer->gpu_count < GPUS_MAX && seat->spot.gpus >> offer->gpu_count)
            return false;
        for (uint32_t s = 0; s < seat->share_count; s++) {
            if (seat->shares[s].cpu >= offer->amounts[RESOURCE_CPU] / AMOUNT_ONE)
                return false;
        }
    }
    return true;
}

struct lease *ledger_restore(struct ledger *ledger, const char *id, struct request *request,
                             struct seat *seats, int64_t ttl, int64_t expires, struct error *error)
{
    if (!is_of_pool(&ledger->total, request, seats)) {
        error_set(error, "it holds what the job no longer has");
        return NULL;
    }

    struct lease *lease = add(ledger, id, request, ttl, NULL, error);

    if (lease) {
        queue_set_state(lease, expires == NEVER ? LEASE_CLAIMING : LEASE_GRANTED);
        queue_set_expiry(lease, expires, 0);
        lease->seats = seats;
        tally_book(ledger->tally, &lease->request, seats);
    }
    return lease;
}

static bool is_on(const struct lease *lease, const bool *nodes)
{
    for (uint32_t b = 0; lease->seats && nodes && b < lease->request.bundle_count; b++) {
        if (nodes[lease->seats[b].spot.node])
            return true;
    }
    return false;
}

static void unseat(struct ledger *ledger, struct lease *lease)
{
    if (lease->seats)
        tally_unbook(ledger->tally, &lease->request, lease->seats);
    seats_free(lease->seats, lease->request.bundle_count);
    lease->seats = NULL;
    queue_reconsider(&ledger->queue, lease);
}

int ledger_move(struct ledger *ledger, struct lease *lease, const bool *keep_off,
                struct error *error)
{
    bool must_go = lease->state != LEASE_ENDING && is_on(lease, keep_off);
    bool same = keep_off && lease->keep_off
                    ? memcmp(keep_off, lease->keep_off, ledger->total.count * sizeof(bool)) == 0
                    : keep_off == lease->keep_off;

    if (same)
        return 0;
    if (((must_go || !lease->seats) &&
         check_possible(ledger, &lease->request, keep_off, error) < 0) ||
        set_keep_off(ledger, lease, keep_off, error) < 0)
        return -1;
    queue_reconsider(&ledger->queue, lease);
    if (must_go) {
        unseat(ledger, lease);
        queue_set_state(lease, LEASE_WAITING);
        lease->expires = NEVER;
    }
    return 0;
}

/* Grants the leases whose nodes no ending lease is on any more. */
static void settle_claims(struct ledger *ledger, int64_t now)
{
    struct lease *lease, *next;

    memset(ledger->scratch, 0, ledger->total.count * sizeof(*ledger->scratch));
    for (lease = ledger->queue.pending; lease; lease = lease->next_pending) {
        bool lingers = lease->state == LEASE_ENDING && lease->seats;

        for (uint32_t b = 0; lingers && b < lease->request.bundle_count; b++)
            ledger->scratch[lease->seats[b].spot.node] = true;
    }
    for (lease = ledger->queue.pending; lease; lease = next) {
        next = lease->next_pending;
        if (lease->state == LEASE_CLAIMING && !is_on(lease, ledger->scratch)) {
            queue_set_state(lease, LEASE_GRANTED);
            ledger_renew(lease, lease->ttl, now);
        }
    }
}

bool ledger_serve(struct ledger *ledger, int64_t now)
{
    bool paused = *ledger->why_paused.text;
    bool more = !paused && queue_serve(&ledger->queue, ledger->tally, now);

    for (struct lease *lease = ledger->queue.pending; paused && lease;
         lease = lease->next_pending) {
        if (lease->state == LEASE_WAITING)
            lease->why = ledger->why_paused;
    }
    settle_claims(ledger, now);
    return more;
}

void ledger_pause(struct ledger *ledger, const char *why)
{
    error_set(&ledger->why_paused, "%s", why ? why : "");
    queue_reconsider(&ledger->queue, NULL);
}

void ledger_renew(struct lease *lease, int64_t ttl, int64_t now)
{
    lease->ttl = ttl;
    queue_set_expiry(lease, ttl == NEVER ? NEVER : now + ttl, now);
}

void ledger_end(struct lease *lease, const char *why)
{
    if (lease->state != LEASE_ENDING)
        error_set(&lease->why, "%s", why);
    queue_set_state(lease, LEASE_ENDING);
}

static void mark_busy(const struct lease *lease, int64_t time, int64_t *until)
{
    for (uint32_t b = 0; lease->seats && b < lease->request.bundle_count; b++) {
        uint32_t node = lease->seats[b].spot.node;

        until[node] = MAX(until[node], time);
    }
}

void ledger_remove(struct ledger *ledger, struct lease *lease, int64_t now)
{
    mark_busy(lease, MIN(lease->expires, now), ledger->vacated);
    unseat(ledger, lease);
    free_lease(ledger, lease);
}

int ledger_offers(struct ledger *ledger, int64_t now, struct offers *offers)
{
    struct lease *lease;

    DL_FOREACH(ledger->queue.leases, lease) {
        if (queue_can_take(lease, now))
            tally_unbook(ledger->tally, &lease->request, lease->seats);
    }

    int result = offers_copy(offers, tally_offers(ledger->tally, NULL));

    DL_FOREACH(ledger->queue.leases, lease) {
        if (queue_can_take(lease, now))
            tally_book(ledger->tally, &lease->request, lease->seats);
    }
    for (uint32_t n = 0; result == 0 && *ledger->why_paused.text && n < offers->count; n++) {
        memset(offers->nodes[n].amounts, 0, sizeof(offers->nodes[n].amounts));
        memset(offers->nodes[n].gpus, 0, sizeof(offers->nodes[n].gpus));
        offers->nodes[n].cpu_scraps = 0;
    }
    return result;
}

int64_t ledger_next_expiry(const struct ledger *ledger)
{
    return *ledger->why_paused.text ? NEVER : ledger->queue.expiry;
}

void ledger_busy_until(const struct ledger *ledger, int64_t *until)
{
    bool any_waits = false;

    memcpy(until, ledger->vacated, ledger->total.count * sizeof(*until));
    for (const struct lease *lease = ledger->queue.leases; lease; lease = lease->next) {
        mark_busy(lease, lease->expires, until);
        any_waits |= lease->state == LEASE_WAITING;
    }
    for (uint32_t n = 0; any_waits && n < ledger->total.count; n++)
        until[n] = NEVER;
}

static void end_because(struct lease *lease, const char *cause)
{
    struct error why;

    error_set(&why, "lease %s ended: %s", lease->id, cause);
    ledger_end(lease, why.text);
}

void ledger_close_node(struct ledger *ledger, uint32_t node, const char *why)
{
    struct lease *lease;
    struct error fault;

    ledger->total.nodes[node].closed = true;
    queue_reconsider(&ledger->queue, NULL);
    DL_FOREACH(ledger->queue.leases, lease) {
        bool is_there = false;

        for (uint32_t b = 0; lease->seats && b < lease->request.bundle_count; b++)
            is_there |= lease->seats[b].spot.node == node;
        if (is_there && lease->ttl != NEVER)
            end_because(lease, why);
        if (lease->state == LEASE_WAITING &&
            check_possible(ledger, &lease->request, lease->keep_off, &fault) < 0) {
            error_prefix(&fault, "%s", why);
            end_because(lease, fault.text);
        }
    }
}

void ledger_stop(struct ledger *ledger, const char *why)
{
    ledger->stopped = true;
    error_set(&ledger->why_stopped, "%s", why);
    for (uint32_t n = 0; n < ledger->total.count; n++)
        ledger->total.nodes[n].closed = true;
    for (struct lease *lease = ledger->queue.leases; lease; lease = lease->next)
        end_because(lease, why);
}
