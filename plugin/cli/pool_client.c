/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/cli/pool_client.h"

#include <errno.h>
#include <stdlib.h>

#include "common/pool/bundle_json.h"
#include "common/pool/offers_json.h"
#include "plugin/cli/cluster_conf.h"
#include "plugin/client/discover.h"
#include "plugin/client/reconnect.h"
#include "plugin/proto/messages.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/allocation.h"
#include "plugin/slurm/conf.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/partition_nodes.h"

int pool_read_bundles(const struct command_args *args, struct bundle_list *list)
{
    const char *bundles = args_flag(args, "bundles");
    const char *strategy = args_flag(args, "strategy");
    struct error error;

    if (!bundles)
        return command_fail(EXIT_USAGE, "%s needs --bundles, such as --bundles=2:cpu=4:gpu=1",
                            args->command->name);
    if (strategy && strategy_parse(strategy, &list->strategy, &error) < 0)
        return command_fail(EXIT_USAGE, "--strategy=%s", error.text);
    if (bundle_list_load(list, bundles, strategy, &error) < 0)
        return command_fail(EXIT_USAGE, "--bundles: %s", error.text);
    return EXIT_YES;
}

static bool is_controller_host(const struct job *job)
{
    char address[HOST_MAX];

    if (discover_owner(job))
        return true;
    if (!job->batch)
        return hosts_is_local(job->alloc_host);
    return conf_node_address(job->batch_host, address, sizeof(address), NULL) == 0 &&
           hosts_is_local(address);
}

/* A controller that we start must get this job's options, not those of the job that we run in. */
static void pass_on_settings(const struct job *job)
{
    const char *inside = getenv("SLURM_JOB_ID");
    const char *settings = getenv(ENV_JOB_SETTINGS);

    if (settings && inside && strtoul(inside, NULL, 10) == job->identity.job)
        setenv(ENV_SETTINGS, settings, 1);
    else
        unsetenv(ENV_SETTINGS);
}

int pool_prepare(const char *job, struct error *error)
{
    cluster_conf_load();

    struct session *session = session_find(job, error);
    struct job loaded;

    if (!session && (errno == ESRCH || errno == ECONNRESET)) {
        if (job_load(&loaded, job, error) < 0 || loaded.phase == JOB_IS_PENDING ||
            loaded.phase == JOB_IS_OVER) {
            errno = EINVAL;
            return -1;
        }
        if (!is_controller_host(&loaded)) {
            errno = ESRCH;
            return error_set(error, "job %s has no pool yet: first use it on %s, where its %s runs",
                             job, loaded.batch ? loaded.batch_host : loaded.alloc_host,
                             loaded.batch ? "script" : "salloc");
        }
        pass_on_settings(&loaded);
        session = session_start(job, 0, SESSION_ANY_RUN, error);
    }
    session_close(session);
    return session ? 0 : -1;
}

json_t *pool_call(const char *job, json_t *request, struct error *error)
{
    json_t *reply = NULL;

    if (pool_prepare(job, error) == 0)
        reconnect_close(reconnect_open(job, 0, json_incref(request), &reply, error));
    json_decref(request);
    return reply;
}

int pool_load_offers(const char *job, bool total, struct offers *offers, struct error *error)
{
    struct job loaded;

    cluster_conf_load();
    if (!job)
        return partition_nodes_load_free(offers, error);

    json_t *reply = pool_call(job, MESSAGE_PACK(offers, .total = total), error);

    /* Without a controller there are no leases, so the whole allocation is free. */
    if (!reply && errno == ESRCH && job_load(&loaded, job, error) == 0)
        return allocation_load(loaded.identity.job, offers, error);

    int result = reply ? offers_from_json(offers, reply, error) : -1;

    json_decref(reply);
    return result;
}
