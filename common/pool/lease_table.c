/* SPDX-License-Identifier: MIT */
#include "common/pool/lease_table.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <utlist.h>

#include "common/pool/lease_queue.h"

struct lease_table {
    struct offers total;
    struct pool_usage *usage;
    struct lease_queue queue;
    void *ids; /* a tsearch tree of the leases' ids */
    uint32_t lease_count;
    int64_t *last_used;       /* for each node, until when removed leases held it */
    bool *scratch;            /* one for each node */
    struct error why_paused;  /* or "" */
    struct error why_stopped; /* or "" */
};

struct lease_table *lease_table_create(const struct offers *total)
{
    struct lease_table *table = calloc(1, sizeof(*table));

    if (!table)
        return NULL;
    table->queue.expiry = NEVER;
    table->last_used = calloc(total->count + 1, sizeof(*table->last_used));
    table->scratch = calloc(total->count + 1, sizeof(*table->scratch));
    if (table->last_used && table->scratch && offers_copy(&table->total, total) == 0)
        table->usage = pool_usage_create(&table->total);
    if (table->usage)
        return table;
    lease_table_destroy(table);
    return NULL;
}

static int by_id(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void free_lease(struct lease_table *table, struct lease *lease)
{
    lease_queue_remove(lease);
    tdelete(lease->id, &table->ids, by_id);
    table->lease_count--;
    bundle_allocs_free(lease->allocs, lease->request.bundle_count);
    bundle_list_clear(&lease->request);
    free(lease->excluded);
    free(lease);
}

void lease_table_destroy(struct lease_table *table)
{
    struct lease *lease, *next;

    if (!table)
        return;
    DL_FOREACH_SAFE(table->queue.leases, lease, next)
        free_lease(table, lease);
    pool_usage_destroy(table->usage);
    offers_clear(&table->total);
    free(table->last_used);
    free(table->scratch);
    free(table);
}

const struct offers *lease_table_total(const struct lease_table *table)
{
    return &table->total;
}

struct lease *lease_table_leases(const struct lease_table *table)
{
    return table->queue.leases;
}

struct lease *lease_table_find(const struct lease_table *table, const char *id)
{
    char **found = tfind(id, &table->ids, by_id);

    return found ? (struct lease *)(*found - offsetof(struct lease, id)) : NULL;
}

struct lease *lease_table_pending(const struct lease_table *table)
{
    return table->queue.pending;
}

struct lease *lease_table_next_changed(struct lease_table *table)
{
    struct lease *lease = table->queue.changed;

    if (lease)
        lease_queue_clear_changed(lease);
    return lease;
}

/* Whether the empty pool would hold a request. */
static int check_possible(struct lease_table *table, const struct bundle_list *request,
                          const bool *excluded, struct error *error)
{
    struct offers *total = &table->total;

    if (*table->why_stopped.text)
        return error_set(error, "the pool has stopped: %s", table->why_stopped.text);
    for (uint32_t n = 0; excluded && n < total->count; n++) {
        table->scratch[n] = total->nodes[n].closed;
        total->nodes[n].closed |= excluded[n];
    }

    enum fit fit = placement_find(request, total, PLACEMENT_STEPS, NULL, error);

    for (uint32_t n = 0; excluded && n < total->count; n++)
        total->nodes[n].closed = table->scratch[n];
    if (fit == FIT_NO)
        return error_prefix(error, LEASE_NEVER_FITS "%s",
                            excluded ? " on the nodes that the step may use" : "");
    return fit == FIT_YES ? 0 : -1;
}

static int set_excluded(const struct lease_table *table, struct lease *lease, const bool *excluded,
                        struct error *error)
{
    bool *copy = excluded ? calloc(table->total.count + 1, sizeof(*copy)) : NULL;

    if (excluded && !copy)
        return error_errno(error, "cannot hold the lease");
    if (copy)
        memcpy(copy, excluded, table->total.count * sizeof(*copy));
    free(lease->excluded);
    lease->excluded = copy;
    return 0;
}

static struct lease *add(struct lease_table *table, const char *id, struct bundle_list *request,
                         int64_t ttl, const bool *excluded, struct error *error)
{
    if (table->lease_count == LEASES_MAX) {
        error_set(error, "the job has too many leases: the limit is %d, so release some",
                  LEASES_MAX);
        return NULL;
    }

    if (strlen(id) >= LEASE_ID_SIZE || lease_table_find(table, id)) {
        error_set(error, "the lease's id is too long, or is taken");
        return NULL;
    }

    struct lease *lease = calloc(1, sizeof(*lease));

    if (lease)
        snprintf(lease->id, sizeof(lease->id), "%s", id);
    if (!lease || set_excluded(table, lease, excluded, error) < 0 ||
        !tsearch(lease->id, &table->ids, by_id)) {
        error_errno(error, "cannot hold the lease");
        free(lease ? lease->excluded : NULL);
        free(lease);
        return NULL;
    }
    error_set(&lease->why, "it has not had its turn yet");
    lease->request = *request;
    lease->ttl = ttl;
    *request = (struct bundle_list){0};
    lease_queue_add(&table->queue, lease);
    table->lease_count++;
    return lease;
}

struct lease *lease_table_request(struct lease_table *table, const char *id,
                                  struct bundle_list *request, int64_t ttl, const bool *excluded,
                                  struct error *error)
{
    if (check_possible(table, request, excluded, error) < 0)
        return NULL;
    return add(table, id, request, ttl, excluded, error);
}

static bool fits_pool(const struct offers *total, const struct bundle_list *request,
                      const struct bundle_alloc *allocs)
{
    for (int r = 0; r < resources_count(&request->resources); r++) {
        if (resources_find(&total->resources, resources_name(&request->resources, r)) < 0)
            return false;
    }
    for (const struct bundle_alloc *alloc = allocs; alloc < allocs + request->bundle_count;
         alloc++) {
        if (alloc->location.node >= total->count)
            return false;

        const struct offer *offer = &total->nodes[alloc->location.node];

        if (offer->gpu_count < GPUS_MAX && alloc->location.gpus >> offer->gpu_count)
            return false;
        for (uint32_t s = 0; s < alloc->share_count; s++) {
            if (alloc->shares[s].cpu >= offer->amounts[RESOURCE_CPU] / AMOUNT_ONE)
                return false;
        }
    }
    return true;
}

struct lease *lease_table_restore(struct lease_table *table, const char *id,
                                  struct bundle_list *request, struct bundle_alloc *allocs,
                                  int64_t ttl, int64_t expires, struct error *error)
{
    if (!fits_pool(&table->total, request, allocs)) {
        error_set(error, "it holds what the job no longer has");
        return NULL;
    }

    struct lease *lease = add(table, id, request, ttl, NULL, error);

    if (lease) {
        lease_queue_set_state(lease, expires == NEVER ? LEASE_CLAIMING : LEASE_GRANTED);
        lease_queue_set_expiry(lease, expires, 0);
        lease->allocs = allocs;
        pool_usage_add(table->usage, &lease->request, allocs, 1);
    }
    return lease;
}

static bool is_on(const struct lease *lease, const bool *nodes)
{
    for (uint32_t b = 0; lease->allocs && nodes && b < lease->request.bundle_count; b++) {
        if (nodes[lease->allocs[b].location.node])
            return true;
    }
    return false;
}

static void free_allocs(struct lease_table *table, struct lease *lease)
{
    if (lease->allocs)
        pool_usage_add(table->usage, &lease->request, lease->allocs, -1);
    bundle_allocs_free(lease->allocs, lease->request.bundle_count);
    lease->allocs = NULL;
    lease_queue_retry(&table->queue, lease);
}

int lease_table_exclude(struct lease_table *table, struct lease *lease, const bool *excluded,
                        struct error *error)
{
    bool must_go = lease->state != LEASE_ENDING && is_on(lease, excluded);
    bool same = excluded && lease->excluded
                    ? memcmp(excluded, lease->excluded, table->total.count * sizeof(bool)) == 0
                    : excluded == lease->excluded;

    if (same)
        return 0;
    if (((must_go || !lease->allocs) &&
         check_possible(table, &lease->request, excluded, error) < 0) ||
        set_excluded(table, lease, excluded, error) < 0)
        return -1;
    lease_queue_retry(&table->queue, lease);
    if (must_go) {
        free_allocs(table, lease);
        lease_queue_set_state(lease, LEASE_WAITING);
        lease->expires = NEVER;
    }
    return 0;
}

/* Grants each CLAIMING lease that no longer shares a node with an ending lease. */
static void grant_claiming(struct lease_table *table, int64_t now)
{
    struct lease *lease, *next;

    memset(table->scratch, 0, table->total.count * sizeof(*table->scratch));
    for (lease = table->queue.pending; lease; lease = lease->next_pending) {
        bool holds_nodes = lease->state == LEASE_ENDING && lease->allocs;

        for (uint32_t b = 0; holds_nodes && b < lease->request.bundle_count; b++)
            table->scratch[lease->allocs[b].location.node] = true;
    }
    for (lease = table->queue.pending; lease; lease = next) {
        next = lease->next_pending;
        if (lease->state == LEASE_CLAIMING && !is_on(lease, table->scratch)) {
            lease_queue_set_state(lease, LEASE_GRANTED);
            lease_renew(lease, lease->ttl, now);
        }
    }
}

bool lease_table_schedule(struct lease_table *table, int64_t now)
{
    bool paused = *table->why_paused.text;
    bool more = !paused && lease_queue_schedule(&table->queue, table->usage, now);

    for (struct lease *lease = table->queue.pending; paused && lease; lease = lease->next_pending) {
        if (lease->state == LEASE_WAITING)
            lease->why = table->why_paused;
    }
    grant_claiming(table, now);
    return more;
}

void lease_table_pause(struct lease_table *table, const char *why)
{
    error_set(&table->why_paused, "%s", why ? why : "");
    lease_queue_retry(&table->queue, NULL);
}

void lease_renew(struct lease *lease, int64_t ttl, int64_t now)
{
    lease->ttl = ttl;
    lease_queue_set_expiry(lease, ttl == NEVER ? NEVER : now + ttl, now);
}

void lease_end(struct lease *lease, const char *why)
{
    if (lease->state != LEASE_ENDING)
        error_set(&lease->why, "%s", why);
    lease_queue_set_state(lease, LEASE_ENDING);
}

static void mark_busy(const struct lease *lease, int64_t time, int64_t *until)
{
    for (uint32_t b = 0; lease->allocs && b < lease->request.bundle_count; b++) {
        uint32_t node = lease->allocs[b].location.node;

        until[node] = MAX(until[node], time);
    }
}

void lease_table_remove(struct lease_table *table, struct lease *lease, int64_t now)
{
    mark_busy(lease, MIN(lease->expires, now), table->last_used);
    free_allocs(table, lease);
    free_lease(table, lease);
}

int lease_table_offers(struct lease_table *table, int64_t now, struct offers *offers)
{
    struct lease *lease;

    DL_FOREACH(table->queue.leases, lease) {
        if (lease_is_reclaimable(lease, now))
            pool_usage_add(table->usage, &lease->request, lease->allocs, -1);
    }

    int result = offers_copy(offers, pool_usage_offers(table->usage, NULL));

    DL_FOREACH(table->queue.leases, lease) {
        if (lease_is_reclaimable(lease, now))
            pool_usage_add(table->usage, &lease->request, lease->allocs, 1);
    }
    for (uint32_t n = 0; result == 0 && *table->why_paused.text && n < offers->count; n++) {
        memset(offers->nodes[n].amounts, 0, sizeof(offers->nodes[n].amounts));
        memset(offers->nodes[n].gpus, 0, sizeof(offers->nodes[n].gpus));
        offers->nodes[n].cpu_scraps = 0;
    }
    return result;
}

int64_t lease_table_next_expiry(const struct lease_table *table)
{
    return *table->why_paused.text ? NEVER : table->queue.expiry;
}

void lease_table_busy_until(const struct lease_table *table, int64_t *until)
{
    bool any_waits = false;

    memcpy(until, table->last_used, table->total.count * sizeof(*until));
    for (const struct lease *lease = table->queue.leases; lease; lease = lease->next) {
        mark_busy(lease, lease->expires, until);
        any_waits |= lease->state == LEASE_WAITING;
    }
    for (uint32_t n = 0; any_waits && n < table->total.count; n++)
        until[n] = NEVER;
}

static void end_because(struct lease *lease, const char *cause)
{
    struct error why;

    error_set(&why, "lease %s ended: %s", lease->id, cause);
    lease_end(lease, why.text);
}

void lease_table_close_node(struct lease_table *table, uint32_t node, const char *why)
{
    struct lease *lease;
    struct error fault;

    table->total.nodes[node].closed = true;
    lease_queue_retry(&table->queue, NULL);
    DL_FOREACH(table->queue.leases, lease) {
        bool is_there = false;

        for (uint32_t b = 0; lease->allocs && b < lease->request.bundle_count; b++)
            is_there |= lease->allocs[b].location.node == node;
        if (is_there && lease->ttl != NEVER)
            end_because(lease, why);
        if (lease->state == LEASE_WAITING &&
            check_possible(table, &lease->request, lease->excluded, &fault) < 0) {
            error_prefix(&fault, "%s", why);
            end_because(lease, fault.text);
        }
    }
}

void lease_table_stop(struct lease_table *table, const char *why)
{
    error_set(&table->why_stopped, "%s", why);
    for (uint32_t n = 0; n < table->total.count; n++)
        table->total.nodes[n].closed = true;
    for (struct lease *lease = table->queue.leases; lease; lease = lease->next)
        end_because(lease, why);
}
