/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/controller/pool/schedule.h"

#include <stdlib.h>
#include <sys/param.h>

#include <utlist.h>

#include "common/os/clock.h"
#include "common/os/timer.h"
#include "common/pool/lease_json.h"
#include "plugin/controller/attempt.h"
#include "plugin/controller/journal.h"
#include "plugin/controller/pool/store.h"
#include "plugin/controller/pool/unknown_steps.h"

#define EXIT_EVICTED 1

static void list_nodes(const struct offers *total, const struct lease *lease, struct text *names)
{
    bool *used = must(calloc(total->count + 1, sizeof(*used)));

    for (uint32_t b = 0; lease->allocs && b < lease->request.bundle_count; b++)
        used[lease->allocs[b].location.node] = true;
    for (uint32_t n = 0; n < total->count; n++) {
        if (used[n])
            text_add_item(names, ",", "%s", total->nodes[n].node);
    }
    free(used);
}

/* Returns the state that clients see, and sets the reason that goes with it. */
static const char *client_state(const struct lease *lease, const struct lease_user *user,
                                const char *mesh, int64_t now, struct error *reason)
{
    if (user && *user->cancelled.text) {
        *reason = user->cancelled;
        return "ended";
    }
    if (lease->state != LEASE_GRANTED) {
        *reason = lease->why;
        return lease->state == LEASE_ENDING ? "ended" : "waiting";
    }
    if (user && lease_user_must_wait(user)) {
        error_set(reason, "%s%s runs on lease %s", mesh ? "mesh " : "another step",
                  mesh ? mesh : "", lease->id);
        return "waiting";
    }
    return lease->expires > now ? "granted" : "expired";
}

json_t *pool_pack_lease(const struct pool *pool, const struct lease *lease,
                        const struct lease_user *user, bool with_placement)
{
    const struct lease_user *current = ((const struct lease_data *)lease->data)->current;
    const struct mesh *mesh = current ? mesh_find_token(pool->controller, current->token) : NULL;
    const char *name = mesh ? mesh->name : NULL;
    int64_t now = clock_steady();
    struct error reason = {""};
    const char *state = client_state(lease, user, name, now, &reason);
    bool usable = lease->state == LEASE_GRANTED && !*reason.text;
    struct text spec = {0};
    struct text nodes = {0};

    bundle_list_format(&lease->request, &spec);
    list_nodes(lease_table_total(pool->table), lease, &nodes);

    json_t *json = MESSAGE_PACK(
        lease, .id = lease->id, .bundles = text_string(&spec),
        .strategy = strategy_name(lease->request.strategy), .size = lease->request.bundle_count,
        .state = state, .claiming = lease->state == LEASE_CLAIMING, .reason = reason.text,
        .ttl = lease->ttl == NEVER ? 0 : lease->ttl,
        .expires_in = {lease->expires != NEVER, lease->expires - now}, .nodes = text_string(&nodes),
        .mesh = name,
        .placement = usable && with_placement ? lease_placement_to_json(pool->table, lease) : NULL);

    text_clear(&spec);
    text_clear(&nodes);
    return json;
}

static void end_wait(struct pool *pool, struct lease_user *user)
{
    if (user->waiting && user->peer)
        store_hold(
            pool->store, user->peer,
            MESSAGE_PACK(lease_update, .lease = pool_pack_lease(pool, user->lease, user, true)),
            peer_send);
    user->waiting = false;
}

/* Removes the users that are done, or have neither a peer nor a mesh. Returns the next deadline of
 * such a user, or NEVER. */
static int64_t remove_gone_users(struct pool *pool, int64_t now)
{
    struct lease_user *user, *next;
    int64_t deadline = NEVER;

    DL_FOREACH_SAFE(pool->users, user, next) {
        bool absent = !user->peer && !mesh_find_token(pool->controller, user->token);

        if (absent && user->deadline > now)
            deadline = MIN(deadline, user->deadline);
        if (!user->done && (!absent || user->deadline > now))
            continue;
        /* Its step may still be running, with no mesh or with one that has not reconnected. */
        if (user->deadline && !user->done)
            unknown_steps_check(pool->unknown_steps, NULL);
        if (user->kind != USER_BORROWER)
            lease_end(user->lease, LEASE_USER_GONE);
        lease_user_remove(pool, user);
    }
    return deadline;
}

/* Gives each lease that has no current user to the oldest user that wants to run on it. */
static void choose_current_users(struct pool *pool)
{
    for (struct lease_user *user = pool->users; user; user = user->next) {
        struct lease_data *data = user->lease->data;

        if (user->kind != USER_REQUESTER && !data->current && user->lease->state != LEASE_ENDING) {
            data->current = user;
            lease_set_changed(user->lease);
        }
    }
}

/* Aborts the mesh on an ending lease. Returns whether its ranks are gone and cannot start again. A
 * launcher that was granted the lease may be about to start an attempt, also after one has failed,
 * unless the pool aborted that attempt. Ranks that were not seen to end may run until the launcher
 * has killed srun and closed the mesh. */
static bool evict(struct pool *pool, const struct lease_user *user)
{
    struct mesh *mesh = mesh_find_token(pool->controller, user->token);

    if (user->waiting)
        return true;
    if (mesh && !attempt_has_ended(mesh))
        attempt_abort(mesh, ABORT_BY_POOL, user->lease->why.text, EXIT_EVICTED);
    return user->done || (mesh && attempt_has_ended(mesh) && mesh->abort.by == ABORT_BY_POOL &&
                          mesh_live_count(mesh) == 0);
}

static void remove_lease(struct pool *pool, struct lease *lease, int64_t now)
{
    bool standalone = lease->ttl != NEVER && lease->allocs;
    struct lease_user *user, *next;

    DL_FOREACH_SAFE(pool->users, user, next) {
        if (user->lease == lease) {
            end_wait(pool, user);
            lease_user_remove(pool, user);
        }
    }
    if (standalone)
        journal_event(
            pool->controller, NULL,
            json_pack("{ss ss ss}", "event", "lease", "lease", lease->id, "text", lease->why.text));
    store_remove(pool->store, lease, standalone ? lease->why.text : NULL);
    free(lease->data);
    lease_table_remove(pool->table, lease, now);
}

/* Returns whether it removed any lease. */
static bool remove_ended_leases(struct pool *pool, int64_t now)
{
    bool any = false;

    for (struct lease *lease = lease_table_pending(pool->table), *next; lease; lease = next) {
        const struct lease_data *data = lease->data;

        next = lease->next_pending;
        if (lease->state == LEASE_ENDING && (!data->current || evict(pool, data->current))) {
            remove_lease(pool, lease, now);
            any = true;
        }
    }
    return any;
}

static void end_waits(struct pool *pool)
{
    struct lease_user *user, *next;

    DL_FOREACH_SAFE(pool->users, user, next) {
        if (lease_user_must_wait(user))
            continue;
        end_wait(pool, user);
        if (user->kind == USER_REQUESTER)
            lease_user_remove(pool, user);
    }
}

void pool_schedule(struct pool *pool)
{
    if (!pool->table)
        return;

    int64_t now = clock_steady();
    int64_t again = remove_gone_users(pool, now);

    choose_current_users(pool);
    remove_ended_leases(pool, now);
    do {
        if (lease_table_schedule(pool->table, now))
            again = now;
    } while (remove_ended_leases(pool, now));
    end_waits(pool);
    store_save(pool->store);
    store_flush(pool->store);

    int64_t expiry = lease_table_next_expiry(pool->table);

    if (MIN(again, expiry) != NEVER)
        timer_arm(pool->timer, MIN(again, expiry) - now);
}
