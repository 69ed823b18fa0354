/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh offers: shows the free resources of a job's pool, or of the cluster. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/pool/offers_json.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/job_reader.h"
#include "plugin/cli/pool_client.h"
#include "plugin/cli/table.h"
#include "plugin/slurm/reclaimable_jobs.h"

/* Adds the cells for what expired leases hold on a node, and their job ids. */
static void add_expired(struct table *table, const struct reclaimable_jobs *expired,
                        const char *node)
{
    int64_t amounts[RESOURCE_CUSTOM] = {0};
    struct text jobs = {0};

    for (const struct reclaimable_job *job = expired->jobs; job < expired->jobs + expired->count;
         job++) {
        int n = offers_find(&job->held, node);

        if (n < 0)
            continue;
        for (int r = 0; r < RESOURCE_CUSTOM; r++)
            amounts[r] += job->held.nodes[n].amounts[r];
        text_add_item(&jobs, ",", "%" PRIu32, job->id);
    }
    for (int r = 0; r < RESOURCE_CUSTOM; r++)
        table_add(table, "%s", amount_format(amounts[r], r).text);
    table_add(table, "%s", jobs.length ? text_string(&jobs) : "-");
    text_clear(&jobs);
}

static void print_json(const struct offers *offers, const struct reclaimable_jobs *expired)
{
    json_t *document = offers_to_json(offers);
    json_t *list = json_array();

    for (const struct reclaimable_job *job = expired->jobs; job < expired->jobs + expired->count;
         job++) {
        json_t *held = offers_to_json(&job->held);

        json_array_append_new(list, json_pack("{sI sI sO}", "job", (json_int_t)job->id, "since",
                                              (json_int_t)(job->since / SECOND), "offers",
                                              json_object_get(held, "offers")));
        json_decref(held);
    }
    if (expired->reclaimable)
        json_object_set(document, "expired", list);
    json_decref(list);
    command_print_json(document);
}

static void print_table(const struct offers *offers, const struct reclaimable_jobs *expired,
                        const struct command_args *args)
{
    static const char *const more[] = {"EXPIRED_CPU", "EXPIRED_MEM", "EXPIRED_GPU", "EXPIRED_JOBS"};
    char names[RESOURCES_MAX][RESOURCE_NAME_SIZE] = {{0}};
    const char *headers[RESOURCES_MAX + 6] = {"NODE"};
    struct table table = {.headers = headers};
    int resources = resources_count(&offers->resources);

    for (int r = 0; r < resources; r++) {
        const char *name = resources_name(&offers->resources, r);

        for (size_t i = 0; name[i]; i++)
            names[r][i] = (char)toupper((unsigned char)name[i]);
        headers[r + 1] = names[r];
    }
    if (expired->reclaimable)
        memcpy(&headers[resources + 1], more, sizeof(more));
    for (const struct offer *offer = offers->nodes; offer < offers->nodes + offers->count;
         offer++) {
        table_add(&table, "%s", offer->node);
        for (int r = 0; r < resources; r++)
            table_add(&table, "%s",
                      resources_format(&offers->resources, names[r], offer->amounts[r]).text);
        if (expired->reclaimable)
            add_expired(&table, expired, offer->node);
    }
    table_print(&table, args);
}

static int run(const struct command_args *args)
{
    const char *operand = args->operand_count ? args->operands[0] : NULL;
    bool cluster = args_flag(args, "cluster");
    struct offers offers = {0};
    struct reclaimable_jobs expired = {0};
    struct error error;
    int status = EXIT_YES;

    if (cluster && (operand || args_flag(args, "total")))
        return command_fail(EXIT_USAGE,
                            "--cluster goes with neither a JOB nor --total: leave one out");

    if (!cluster && !operand && !getenv("SLURM_JOB_ID"))
        return command_fail(EXIT_USAGE, "which pool? Outside a job, give a job's id or --cluster");

    const char *job = cluster ? NULL : job_of_operand(operand);

    if (!cluster && !job)
        return EXIT_USAGE;
    if (pool_load_offers(job, args_flag(args, "total"), &offers, &error) < 0 ||
        (cluster && reclaimable_jobs_load(&expired, &error) < 0))
        status = command_fail(EXIT_NO, "%s", error.text);
    else if (args_flag(args, "json"))
        print_json(&offers, &expired);
    else
        print_table(&offers, &expired, args);
    reclaimable_jobs_clear(&expired);
    offers_clear(&offers);
    return status;
}

const struct command offers_command = {
    .name = "offers",
    .operands = "[JOB]",
    .summary = "Show what the job's pool, or the cluster, has free",
    .most_operands = 1,
    .flags = (const struct flag[]){{"cluster", NULL,
                                    "what each node has free, and under expired leases"},
                                   {"total", NULL, "all that the pool has, leased or not"},
                                   FLAGS_TABLE,
                                   {0}},
    .run = run,
};
