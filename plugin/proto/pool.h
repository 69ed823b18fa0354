/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* What clients ask of the job's pool. Every request can be sent twice, and is answered without
 * waiting for room. Times are in seconds, and lists of nodes have commas and no ranges.
 *
 * A LEASE is
 *   id, bundles (a canonical SPEC), strategy, size (its number of bundles)
 *   state      "waiting", "granted", "expired" (it still works) or "ended"
 *   claiming   it has its room, and waits only for the ranks of reclaimed leases to end
 *   reason     what it waits for, or why it ended
 *   ttl, expires_in   null where it lasts as long as its step
 *   nodes      those that it is on
 *   mesh       the name of the mesh that runs on it, or null
 *   placement  once it is granted: for each bundle {bundle, node, role, cpus: [...], gpus: [...]}
 * CPUs and GPUs are indexes, from 0, into those that the job has on that node. `cpus` is empty for
 * a bundle that asks for none, such as an empty head. `role` is "" where there is none.
 */

/* Every step on a lease has these among its srun's options, in this order. */
#define POOL_STEP_OPTIONS "--overlap --overcommit --whole --mem=0"

/* {token, name?, bundles, strategy, ttl?, keep_off?, wait?} -> {lease}
 * Asks for a lease. `token` is 32 random hex digits; asking again with it finds the same lease.
 * A request that the job can never hold is refused. If it has to wait, and `wait` is not false, it
 * joins the queue until its sender goes away, and the sender is pushed POOL_NEWS.
 *
 * With a `ttl`, the lease stands alone once it is granted. Without, it belongs to the mesh that has
 * this token, and never expires: it ends when that mesh closes, or when the sender goes away and
 * there is no such mesh. Its holder sends the request again every few seconds while it waits, since
 * news can be lost with a controller. `name` is what that mesh is to be called.
 *
 * `keep_off` names nodes that it must not use. Asking again with a node that it is on has it placed
 * anew, without losing its turn: do that between attempts. */
#define POOL_ACQUIRE "lease-acquire"

/* {token, name?, id} -> {lease}
 * Has the mesh with this token run on a lease that stands alone, until that mesh closes, or the
 * sender goes away and there is no such mesh. One mesh runs on a lease at a time: to the others its
 * state is "waiting", and they are pushed POOL_NEWS in their turn. The lease goes on expiring; if
 * it is reclaimed or released, the mesh is aborted by "pool". */
#define POOL_USE "lease-use"

/* {type: POOL_NEWS, lease}: the wait is over, and the state is "granted", "expired" or "ended". */
#define POOL_NEWS "lease"

/* {id, ttl?} -> {lease} */
#define POOL_RENEW "lease-renew"

/* {id} -> {known}: ends a lease, and stops the mesh on it.
 * {token} -> {known}: withdraws what was asked for with this token. */
#define POOL_RELEASE "lease-release"

/* {name?, ranks?, reason} -> {stopped: [NAME]}
 * Turns away the sruns that wait for their leases, and so are no meshes yet: all, or those that are
 * to have this name while no live mesh has it. They see their leases as "ended". NAME is "" for one
 * that has none. With `ranks`, such an srun is a reason to refuse. */
#define POOL_DISMISS "lease-dismiss"

/* {id?, units?} -> {leases: [LEASE]}. Only with an id does it give the placement. With `units`,
 * `bundles` is as request_describe has it. */
#define POOL_LIST "lease-list"

/* {total?} -> what offers_to_json makes of what is on offer; with `total`, of the whole pool. Nodes
 * are in the job's order, without those that it has given back. */
#define POOL_OFFERS "offers"

/* {step, nodes} -> {}: a step starts on the keys of `nodes`, so those are not idle. */
#define POOL_TOUCH "pool-touch"
