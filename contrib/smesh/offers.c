/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <ctype.h>

#include "common/pool/offers_json.h"
#include "contrib/smesh/commands.h"
#include "contrib/smesh/pool.h"
#include "contrib/smesh/table.h"
#include "contrib/smesh/target.h"

static void print_table(const struct offers *offers, const struct call *call)
{
    char names[RESOURCES_MAX][RESOURCE_NAME_SIZE] = {{0}};
    const char *headers[RESOURCES_MAX + 2] = {"NODE"};
    struct table table = {.headers = headers};
    int resources = resources_count(&offers->resources);

    for (int r = 0; r < resources; r++) {
        const char *name = resources_name(&offers->resources, r);

        for (size_t i = 0; name[i]; i++)
            names[r][i] = (char)toupper((unsigned char)name[i]);
        headers[r + 1] = names[r];
    }
    for (const struct offer *offer = offers->nodes; offer < offers->nodes + offers->count;
         offer++) {
        table_add(&table, "%s", offer->node);
        for (int r = 0; r < resources; r++)
            table_add(&table, "%s", amount_format(offer->amounts[r], r).text);
    }
    table_print(&table, call);
}

static int run(const struct call *call)
{
    const char *operand = call->operand_count ? call->operands[0] : NULL;
    bool cluster = call_flag(call, "cluster");
    struct offers offers = {0};
    struct error error;
    int status = EXIT_YES;

    if (cluster && (operand || call_flag(call, "total")))
        return call_fail(EXIT_USAGE,
                         "--cluster goes with neither a JOB nor --total: leave one out");

    const char *job = cluster ? NULL : target_job(operand);

    if (!cluster && !job)
        return EXIT_USAGE;
    if (pool_load_offers(job, call_flag(call, "total"), &offers, &error) < 0)
        status = call_fail(EXIT_NO, "%s", error.text);
    else if (call_flag(call, "json"))
        call_print_json(offers_to_json(&offers));
    else
        print_table(&offers, call);
    offers_clear(&offers);
    return status;
}

const struct command offers_command = {
    .name = "offers",
    .operands = "[JOB]",
    .summary = "Show what the job's pool, or the cluster, has free",
    .most_operands = 1,
    .flags = (const struct flag[]){{"cluster", NULL, "what each node of the cluster has free"},
                                   {"total", NULL, "all that the pool has, leased or not"},
                                   FLAGS_TABLE,
                                   {0}},
    .run = run,
};
