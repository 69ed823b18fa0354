/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Gets a step its lease from the job's pool. */
#include "plugin/launcher/bundles.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/os/clock.h"
#include "common/pool/ledger.h"
#include "common/wire/field.h"
#include "plugin/launcher/booking.h"
#include "plugin/launcher/seating.h"
#include "plugin/proto/pool.h"
#include "plugin/slurm/allocation.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/job_status.h"

#define POOL_TIMEOUT (60 * SECOND)
#define ASK_AGAIN (5 * SECOND)

/* A new array of the nodes that the launcher, -x or -w rule out. */
static json_t *list_barred(const struct launch *launch, const json_t *avoid, struct error *error)
{
    const char *nodelist = launch->own_job ? NULL : invocation_value(launch->typed, "nodelist");
    struct job_status job_status = {0};

    if (nodelist && job_status_load(&job_status, launch_job_id(launch), error) < 0)
        return NULL;

    json_t *barred = hosts_expand(invocation_value(launch->typed, "exclude"));
    json_t *allowed = hosts_expand(nodelist);

    json_array_extend(barred, (json_t *)avoid);
    for (size_t i = 0; i < json_array_size(job_status.nodes); i++) {
        json_t *node = json_array_get(job_status.nodes, i);

        if (!hosts_has(allowed, json_string_value(node)))
            json_array_append(barred, node);
    }
    json_decref(allowed);
    job_status_clear(&job_status);
    return barred;
}

static json_t *word_request(const struct launch *launch, const json_t *barred)
{
    const struct booking *booking = launch->booking;
    struct text names = {0};

    if (booking->lease)
        return json_pack("{ss ss ss ss}", "type", POOL_USE, "token", launch->token, "name",
                         launch->name, "id", booking->lease);
    for (size_t i = 0; i < json_array_size(barred); i++)
        text_add(&names, "%s%s", i ? "," : "", json_string_value(json_array_get(barred, i)));

    json_t *request =
        json_pack("{ss ss ss ss ss ss}", "type", POOL_ACQUIRE, "token", launch->token, "name",
                  launch->name, "bundles", booking->spec, "strategy",
                  strategy_name(booking->request.strategy), "keep_off", text_string(&names));

    text_clear(&names);
    return request;
}

/* srun's --immediate, which is one second unless it says otherwise. */
static int64_t wait_deadline(const struct launch *launch)
{
    const char *seconds = invocation_value(launch->typed, "immediate");

    if (!seconds || launch->attempt > 0)
        return INT64_MAX;
    return clock_steady() + (*seconds ? (int)strtol(seconds, NULL, 10) : 1) * SECOND;
}

/* Returns whether to ask again. For a lease that has ended, that would be to ask for a new one. */
static bool await_news(struct launch *launch, int64_t deadline, struct error *error)
{
    json_t *news = launch_wait(launch, MIN(deadline, clock_steady() + ASK_AGAIN));
    const json_t *lease = json_object_get(news, "lease");
    bool ended = field_is(lease, "state", "ended");

    if (ended)
        error_set(error, "%s", field_text(lease, "reason"));
    json_decref(news);
    return !ended && !launch_interrupted(launch);
}

/* Takes the reference to `request`, and returns the reply that has the granted lease. */
static json_t *await_lease(struct launch *launch, json_t *request, struct error *error)
{
    int64_t deadline = wait_deadline(launch);
    bool told = invocation_value(launch->typed, "quiet");
    json_t *reply;

    while ((reply = reconnect_call(launch->reconnect, json_incref(request), POOL_TIMEOUT, error))) {
        const json_t *lease = json_object_get(reply, "lease");

        if (field_is(lease, "state", "granted") || field_is(lease, "state", "expired"))
            break;

        bool waits = field_is(lease, "state", "waiting");

        error_set(error, "%s%s", waits ? "--immediate: the bundles would have to wait: " : "",
                  field_text(lease, "reason"));
        if (waits && !told)
            launch_say(launch, "waiting: %s", field_text(lease, "reason"));
        told = true;
        json_decref(reply);
        reply = NULL;
        if (!waits || clock_steady() >= deadline || !await_news(launch, deadline, error))
            break;
    }
    json_decref(request);
    return reply;
}

/* A step may leave the last bundles of a lease unused. Returns 0 if it cannot run there. */
static size_t count_ranks(const struct launch *launch, const json_t *lease, const json_t *barred,
                          struct error *error)
{
    const char *tasks = invocation_value(launch->typed, "ntasks");
    size_t seats = json_array_size(json_object_get(lease, "placement"));
    size_t ranks = tasks ? strtoul(tasks, NULL, 10) : seats;

    if (ranks > seats) {
        error_set(error, "-n %zu is more than lease %s has bundles: it has %zu", ranks,
                  field_text(lease, "id"), seats);
        return 0;
    }
    for (size_t rank = 0; json_array_size(barred) > 0 && rank < ranks; rank++) {
        const char *node = field_text(field_at(lease, "placement", rank), "node");

        if (hosts_has(barred, node)) {
            error_set(error, "lease %s is on %s, which this step cannot use: acquire another",
                      field_text(lease, "id"), node);
            return 0;
        }
    }
    return ranks;
}

static void mention_nodes(const struct launch *launch, const json_t *layout)
{
    const char *nodes = invocation_value(launch->typed, "nodes");
    size_t used = json_object_size(layout);

    if (nodes && launch->attempt == 0 && !strchr(nodes, '-') &&
        (size_t)invocation_number(nodes, NULL) != used)
        launch_say(launch, "the bundles take %zu node%s, whatever -N says: see --mesh-strategy",
                   used, used == 1 ? "" : "s");
}

/* A lease as a step may run on it. */
struct grant {
    json_t *reply;
    const json_t *placement;
    size_t ranks; /* 0 if there is none */
};

static void take_lease(struct launch *launch, const json_t *barred, struct grant *grant,
                       struct error *error)
{
    json_decref(grant->reply);
    grant->reply = await_lease(launch, word_request(launch, barred), error);

    const json_t *lease = json_object_get(grant->reply, "lease");

    grant->placement = json_object_get(lease, "placement");
    grant->ranks = lease ? count_ranks(launch, lease, barred, error) : 0;
}

/* Has the lease placed anew on nodes that go together, those with the most GPUs first. The pool
 * refuses at once a set of nodes that can never hold it. */
static void move_to_like_nodes(struct launch *launch, const json_t *barred, const json_t *job_gpus,
                               struct grant *grant, struct error *error)
{
    struct job_status job_status = {0};
    bool refused = true;

    grant->ranks = 0;
    if (job_status_load(&job_status, launch_job_id(launch), error) < 0)
        return;
    for (uint32_t count = GPUS_MAX; count > 0 && refused && !launch->booking->lease; count--) {
        json_t *unlike = seating_nodes_unlike(job_status.nodes, job_gpus, count);

        if (json_array_size(unlike) < json_array_size(job_status.nodes)) {
            json_array_extend(unlike, (json_t *)barred);
            take_lease(launch, unlike, grant, error);
            refused = !grant->reply && strstr(error->text, LEDGER_NEVER_FITS);
        }
        json_decref(unlike);
    }
    if (refused)
        error_set(error,
                  "the ranks could not open their GPUs: " SEATING_UNEVEN_GPUS
                  "; ask for the job with --gres=gpu:N and without --exclusive, or run the bundles "
                  "that have no GPU as a step of their own");
    job_status_clear(&job_status);
}

json_t *bundles_place(struct launch *launch, const json_t *avoid, struct invocation *srun,
                      struct error *error)
{
    const struct booking *booking = booking_of(launch, error);

    if (!booking ||
        (!booking->lease &&
         booking_check_tasks(booking, invocation_value(launch->typed, "ntasks"), error) < 0))
        return NULL;

    json_t *barred = list_barred(launch, avoid, error);
    struct grant grant = {0};
    json_t *layout = NULL;

    if (barred)
        take_lease(launch, barred, &grant, error);

    json_t *job_gpus = grant.ranks ? allocation_gpus(launch_job_id(launch), error) : NULL;

    if (job_gpus && !seating_opens_gpus(grant.placement, grant.ranks, job_gpus))
        move_to_like_nodes(launch, barred, job_gpus, &grant, error);
    if (job_gpus && grant.ranks) {
        layout = seating_arrange(launch, grant.placement, grant.ranks, job_gpus, srun);
        mention_nodes(launch, layout);
    }
    json_decref(job_gpus);
    json_decref(grant.reply);
    json_decref(barred);
    return layout;
}

/* The lease itself ends with the mesh, or with our connection if there never was one. */
void bundles_release(struct launch *launch)
{
    booking_destroy(launch->booking);
    launch->booking = NULL;
}
