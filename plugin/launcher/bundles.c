/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/bundles.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/os/clock.h"
#include "common/pool/bundle_json.h"
#include "common/pool/lease_table.h"
#include "common/text/sanitize.h"
#include "plugin/launcher/binding.h"
#include "plugin/slurm/allocation.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/job.h"

#define POOL_TIMEOUT (60 * SECOND)
#define RESEND_INTERVAL (5 * SECOND)

/* The pool's last reply, and the binding, which borrows from it. */
struct grant {
    json_t *reply; /* NULL unless the lease is granted */
    struct msg_lease lease;
    struct binding binding;
};

/* A strategy in the bundles' file overrides a --mesh-strategy of lower precedence. */
static int load_list(struct bundle_source *source, const struct settings *settings,
                     struct error *error)
{
    const char *strategy = settings_text(settings, SETTING_STRATEGY);
    bool overrides = settings->origin[SETTING_STRATEGY] >= settings->origin[SETTING_BUNDLES];
    struct text spec = {0};

    if (bundle_list_load(&source->list, settings_text(settings, SETTING_BUNDLES),
                         overrides ? strategy : NULL, error) < 0)
        return error_prefix(error, "--mesh-bundles");
    if (source->list.strategy == STRATEGY_PACK)
        strategy_parse(strategy, &source->list.strategy, NULL);
    bundle_list_format(&source->list, &spec);
    source->spec = text_take(&spec);
    return source->spec ? 0 : error_set(error, "out of memory");
}

int bundles_load(struct launcher *launcher, struct error *error)
{
    const struct settings *settings = &launcher->settings;
    const char *lease = settings_text(settings, SETTING_LEASE);

    if (launcher->bundles.lease || launcher->bundles.spec)
        return 0;
    if (launcher->tool != TOOL_SRUN || !lease ||
        settings->origin[SETTING_LEASE] < settings->origin[SETTING_BUNDLES])
        return load_list(&launcher->bundles, settings, error);
    if (settings->origin[SETTING_LEASE] == settings->origin[SETTING_BUNDLES])
        return error_set(error, "a lease has its bundles already: give --mesh-lease or "
                                "--mesh-bundles, not both");
    if (launcher_spares(launcher))
        return error_set(error, "a lease cannot move to a spare: use --mesh-bundles, or leave out "
                                "--mesh-spares");
    launcher->bundles.lease = lease;
    return 0;
}

void bundles_clear(struct bundle_source *source)
{
    bundle_list_clear(&source->list);
    free(source->spec);
    *source = (struct bundle_source){0};
}

int bundles_check_tasks(const struct bundle_source *source, const char *tasks, struct error *error)
{
    uint32_t count = source->list.bundle_count;

    if (!tasks || source->lease || strtoul(tasks, NULL, 10) == count)
        return 0;
    return error_set(error,
                     "-n %s disagrees with --mesh-bundles, which has %" PRIu32
                     " bundle%s, one for each rank: leave out -n",
                     SANITIZED(tasks, 32), count, count == 1 ? "" : "s");
}

/* A new array of the nodes that `avoid`, -x or -w rule out. */
static json_t *list_excluded(const struct launcher *launcher, const json_t *avoid,
                             struct error *error)
{
    const char *nodelist = launcher->own_job ? NULL : cmdline_value(launcher->original, "nodelist");
    struct job_status job_status = {0};

    if (nodelist && job_status_load(&job_status, launcher_job_id(launcher), error) < 0)
        return NULL;

    json_t *excluded = hosts_expand(cmdline_value(launcher->original, "exclude"));
    json_t *allowed = hosts_expand(nodelist);

    json_array_extend(excluded, (json_t *)avoid);
    for (size_t i = 0; i < json_array_size(job_status.nodes); i++) {
        json_t *node = json_array_get(job_status.nodes, i);

        if (!hosts_has(allowed, json_string_value(node)))
            json_array_append(excluded, node);
    }
    json_decref(allowed);
    job_status_clear(&job_status);
    return excluded;
}

static json_t *pack_request(const struct launcher *launcher, const json_t *excluded)
{
    const struct bundle_source *source = &launcher->bundles;
    struct text names = {0};

    if (source->lease)
        return MESSAGE_PACK(lease_use, .token = launcher->token, .name = launcher->name,
                            .id = source->lease);
    for (size_t i = 0; i < json_array_size(excluded); i++)
        text_add_item(&names, ",", "%s", json_string_value(json_array_get(excluded, i)));

    json_t *request = MESSAGE_PACK(
        lease_acquire, .token = launcher->token, .name = launcher->name, .bundles = source->spec,
        .strategy = strategy_name(source->list.strategy), .exclude = text_string(&names));

    text_clear(&names);
    return request;
}

/* The deadline of srun's --immediate, whose default is one second. */
static int64_t immediate_deadline(const struct launcher *launcher)
{
    const char *seconds = cmdline_value(launcher->original, "immediate");

    if (!seconds || launcher->attempt > 0)
        return INT64_MAX;
    return clock_steady() + (*seconds ? (int)strtol(seconds, NULL, 10) : 1) * SECOND;
}

/* Returns whether to resend the request. If the lease has ended, that would create a new one. */
static bool wait_for_update(struct launcher *launcher, int64_t deadline, struct error *error)
{
    json_t *message = launcher_wait(launcher, MIN(deadline, clock_steady() + RESEND_INTERVAL));
    struct msg_lease_update update;
    struct msg_lease lease;
    bool resend = !message_is(message, &msg_lease_update);

    if (!resend && MESSAGE_UNPACK(lease_update, message, &update, error) == 0 &&
        MESSAGE_UNPACK(lease, update.lease, &lease, error) == 0) {
        resend = strcmp(lease.state, "ended") != 0;
        if (!resend)
            error_set(error, "%s", lease.reason);
    }
    json_decref(message);
    return resend && !launcher_interrupted(launcher);
}

/* Sends `request` until the lease is granted. Returns that reply, which `lease` borrows from. */
static json_t *wait_for_lease(struct launcher *launcher, json_t *request, struct msg_lease *lease,
                              struct error *error)
{
    int64_t deadline = immediate_deadline(launcher);
    bool quiet = cmdline_value(launcher->original, "quiet");

    for (;; quiet = true) {
        json_t *reply =
            reconnect_call(launcher->reconnect, json_incref(request), POOL_TIMEOUT, error);
        struct msg_lease_reply body;
        bool waiting = false;

        if (reply && MESSAGE_UNPACK(lease_reply, reply, &body, error) == 0 &&
            MESSAGE_UNPACK(lease, body.lease, lease, error) == 0) {
            if (strcmp(lease->state, "granted") == 0 || strcmp(lease->state, "expired") == 0)
                return reply;
            waiting = strcmp(lease->state, "waiting") == 0;
            error_set(error, "%s%s", waiting ? "--immediate: the bundles would have to wait: " : "",
                      lease->reason);
        }
        if (waiting && !quiet)
            launcher_print(launcher, "waiting: %s", lease->reason);
        json_decref(reply);
        if (!waiting || clock_steady() >= deadline || !wait_for_update(launcher, deadline, error))
            return NULL;
    }
}

/* Gives each rank its bundle. With -n, a step may leave the last bundles of a lease unused. */
static int bind_ranks(const struct launcher *launcher, const json_t *excluded, struct grant *grant,
                      struct error *error)
{
    const struct msg_lease *lease = &grant->lease;
    struct binding *binding = &grant->binding;
    const char *tasks = cmdline_value(launcher->original, "ntasks");
    size_t size = json_array_size(lease->placement);

    binding->ranks = tasks ? strtoul(tasks, NULL, 10) : size;
    if (binding->ranks > size || size == 0)
        return error_set(error, "-n %zu is more than lease %s has bundles: it has %zu",
                         binding->ranks, lease->id, size);
    free(binding->bundles);
    binding->bundles = calloc(size, sizeof(*binding->bundles));
    if (!binding->bundles)
        return error_set(error, "out of memory");
    for (size_t rank = 0; rank < binding->ranks; rank++) {
        struct msg_placed_bundle *bundle = &binding->bundles[rank];

        if (MESSAGE_UNPACK(placed_bundle, json_array_get(lease->placement, rank), bundle, error) <
            0)
            return -1;
        if (hosts_has(excluded, bundle->node))
            return error_set(error,
                             "lease %s is on %s, which this step cannot use: acquire another",
                             lease->id, bundle->node);
    }
    return 0;
}

static int acquire(struct launcher *launcher, const json_t *excluded, struct grant *grant,
                   struct error *error)
{
    json_t *request = pack_request(launcher, excluded);

    json_decref(grant->reply);
    grant->reply = wait_for_lease(launcher, request, &grant->lease, error);
    json_decref(request);
    return grant->reply ? bind_ranks(launcher, excluded, grant, error) : -1;
}

/* Has the lease placed again on nodes whose GPU counts match, trying the most GPUs first. The pool
 * refuses at once a set of nodes that can never hold it. */
static int move_to_matching_nodes(struct launcher *launcher, json_t *excluded, struct grant *grant,
                                  struct error *error)
{
    struct job_status job_status = {0};
    bool refused = true;
    int result = -1;

    if (job_status_load(&job_status, launcher_job_id(launcher), error) < 0)
        return -1;
    for (uint32_t count = GPUS_MAX; count > 0 && refused && !launcher->bundles.lease; count--) {
        json_t *mismatched = binding_mismatched_nodes(&grant->binding, job_status.nodes, count);

        if (json_array_size(mismatched) < json_array_size(job_status.nodes)) {
            json_array_extend(mismatched, excluded);
            result = acquire(launcher, mismatched, grant, error);
            refused = !grant->reply && strstr(error->text, LEASE_NEVER_FITS);
        }
        json_decref(mismatched);
    }
    if (refused)
        error_set(error,
                  "the ranks could not open their GPUs: " BINDING_UNEVEN_GPUS
                  "; ask for the job with --gres=gpu:N and without --exclusive, or run the bundles "
                  "that have no GPU as a step of their own");
    job_status_clear(&job_status);
    return result;
}

static void warn_of_overridden_options(const struct launcher *launcher, size_t used)
{
    static const char *const options[] = {"distribution", "relative", "ntasks-per-node"};
    const char *nodes = cmdline_value(launcher->original, "nodes");

    if (nodes && !strchr(nodes, '-') && (size_t)cmdline_number(nodes, NULL) != used)
        launcher_print(launcher,
                       "the bundles take %zu node%s, whatever -N says: see --mesh-strategy", used,
                       used == 1 ? "" : "s");
    for (size_t i = 0; i < sizeof(options) / sizeof(*options); i++) {
        if (cmdline_value(launcher->original, options[i]))
            launcher_print(launcher, "--%s does not place the ranks: their bundles do", options[i]);
    }
}

int bundles_place(struct launcher *launcher, const json_t *avoid, struct cmdline *srun,
                  json_t **layout, struct error *error)
{
    if (bundles_load(launcher, error) < 0 ||
        bundles_check_tasks(&launcher->bundles, cmdline_value(launcher->original, "ntasks"),
                            error) < 0)
        return -1;

    json_t *excluded = list_excluded(launcher, avoid, error);
    struct grant grant = {0};
    struct binding *binding = &grant.binding;
    int hostfile = -1;

    if (excluded && acquire(launcher, excluded, &grant, error) == 0)
        binding->job_gpus = allocation_gpus(launcher_job_id(launcher), error);
    if (binding->job_gpus && (binding_can_open_gpus(binding) ||
                              move_to_matching_nodes(launcher, excluded, &grant, error) == 0)) {
        hostfile = binding_apply(binding, launcher, srun, error);
        *layout = binding_layout(binding);
        if (launcher->attempt == 0)
            warn_of_overridden_options(launcher, json_object_size(*layout));
    }
    free(binding->bundles);
    json_decref(binding->job_gpus);
    json_decref(grant.reply);
    json_decref(excluded);
    return hostfile;
}
