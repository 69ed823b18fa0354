/* SPDX-License-Identifier: GPL-2.0-or-later */
/* smesh plan: places bundles on offers, without allocating anything. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/os/file.h"
#include "common/pool/lease_json.h"
#include "common/pool/offers_json.h"
#include "common/pool/reclaim.h"
#include "common/status/rankset.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/job_reader.h"
#include "plugin/cli/pool_client.h"
#include "plugin/cli/table.h"
#include "plugin/slurm/reclaimable_jobs.h"

#define STEPS_MAX (1000 * PLACEMENT_STEPS)

struct plan {
    struct bundle_list bundles;
    struct offers offers;
    struct placement placement;
    enum fit fit;
    struct error why;
    int64_t budget;
    struct reclaimable_jobs expired; /* on the cluster */
    bool *reclaims; /* for each expired job, whether it must be reclaimed; or NULL */
};

static int read_offers_file(const char *path, struct offers *offers)
{
    struct error error;
    char *text =
        file_read_text(strcmp(path, "-") == 0 ? "/dev/stdin" : path, OFFERS_FILE_MAX, &error);
    int result = text ? offers_parse_json(offers, text, &error) : -1;

    if (text && result < 0)
        error_prefix(&error, "%s", path);
    free(text);
    return result < 0 ? command_fail(EXIT_USAGE, "--offers: %s", error.text) : EXIT_YES;
}

static int read_offers(const struct command_args *args, struct plan *plan)
{
    const char *path = args_flag(args, "offers");
    const char *job = args_flag(args, "job");
    bool cluster = args_flag(args, "cluster");
    struct error error;

    if ((path != NULL) + (job != NULL) + cluster > 1)
        return command_fail(EXIT_USAGE, "give only one of --offers, --job and --cluster");
    if (path)
        return read_offers_file(path, &plan->offers);
    if ((job || (!cluster && getenv("SLURM_JOB_ID"))) && !(job = job_of_operand(job)))
        return EXIT_USAGE;
    if (pool_load_offers(job, false, &plan->offers, &error) < 0 ||
        (!job && reclaimable_jobs_load(&plan->expired, &error) < 0))
        return command_fail(EXIT_NO, "%s", error.text);
    return EXIT_YES;
}

static bool fits_without(const bool *reclaimed, void *arg)
{
    struct plan *plan = arg;
    struct placement placement = {0};
    struct offers offers = {0};
    bool fits = offers_copy(&offers, &plan->offers) == 0;

    reclaimable_jobs_release(&plan->expired, reclaimed, &offers);
    fits =
        fits && placement_find(&plan->bundles, &offers, plan->budget, &placement, NULL) == FIT_YES;
    if (fits) {
        placement_clear(&plan->placement);
        plan->placement = placement;
    }
    offers_clear(&offers);
    return fits;
}

/* Chooses jobs to reclaim as slurmctld would. The last set that fits is the chosen one. */
static void plan_reclaim(struct plan *plan)
{
    bool *reclaimed = calloc(plan->expired.count, sizeof(*reclaimed));

    if (reclaimed && reclaim_choose(plan->expired.count, fits_without, plan, reclaimed)) {
        plan->fit = FIT_YES;
        plan->reclaims = reclaimed;
    } else {
        free(reclaimed);
    }
}

static void print_json(const struct plan *plan)
{
    json_t *document =
        json_pack("{si so ss so}", "version", 1, "feasible",
                  plan->fit == FIT_UNKNOWN ? json_null() : json_boolean(plan->fit == FIT_YES),
                  "strategy", strategy_name(plan->bundles.strategy), "hash",
                  json_sprintf("%016" PRIx64, bundle_list_hash(&plan->bundles)));

    if (plan->fit == FIT_YES) {
        json_object_set_new(document, "nodes_used", json_integer(plan->placement.nodes_used));
        json_object_set_new(document, "best", json_boolean(plan->placement.best));
        json_object_set_new(
            document, "placement",
            placement_to_json(&plan->bundles, &plan->offers, plan->placement.locations));
    } else {
        json_object_set_new(document, "reason", json_string(plan->why.text));
    }
    if (plan->reclaims)
        json_object_set_new(document, "reclaims", json_array());
    for (size_t i = 0; plan->reclaims && i < plan->expired.count; i++) {
        if (plan->reclaims[i])
            json_array_append_new(json_object_get(document, "reclaims"),
                                  json_integer(plan->expired.jobs[i].id));
    }
    command_print_json(document);
}

/* Adds a row for `first` and the following bundles of its group on the same node. Returns the next
 * bundle. */
static uint32_t add_row(struct table *table, const struct plan *plan, uint32_t first)
{
    const struct bundle_group *group = bundle_list_group(&plan->bundles, first);
    const struct location *locations = plan->placement.locations;
    struct rankset devices = {0};
    struct text text = {0};
    uint32_t next = first;

    for (; next < group->first + group->count && locations[next].node == locations[first].node;
         next++) {
        for (uint32_t d = 0; locations[next].gpus && d < GPUS_MAX; d++) {
            if (locations[next].gpus >> d & 1)
                rankset_add(&devices, d, d);
        }
    }
    table_add(table, next - first > 1 ? "%u-%u" : "%u", first, next - 1);
    table_add(table, "%s", *group->role ? group->role : "-");
    table_add(table, "%s", plan->offers.nodes[locations[first].node].node);
    rankset_format(&devices, &text);
    table_add(table, "%s", text.length ? text_string(&text) : "-");
    text_clear(&text);
    bundle_list_describe_group(&plan->bundles, group, &plan->offers.resources, &text);
    table_add(table, "%s", text.length ? text_string(&text) : "-");
    text_clear(&text);
    rankset_clear(&devices);
    return next;
}

static void print_table(const struct plan *plan, const struct command_args *args)
{
    struct table table = {.headers =
                              (const char *[]){"BUNDLES", "ROLE", "NODE", "GPUS", "EACH", NULL}};

    for (uint32_t bundle = 0; bundle < plan->bundles.bundle_count;)
        bundle = add_row(&table, plan, bundle);
    table_print(&table, args);
    for (size_t i = 0; plan->reclaims && i < plan->expired.count; i++) {
        if (plan->reclaims[i])
            command_fail(EXIT_YES, "it would reclaim job %" PRIu32 ", whose lease has expired",
                         plan->expired.jobs[i].id);
    }
}

static int make_plan(struct plan *plan, const struct command_args *args)
{
    const char *steps = args_flag(args, "steps");
    int status = pool_read_bundles(args, &plan->bundles);

    if (status == EXIT_YES && steps &&
        count_parse(steps, 1, STEPS_MAX, &plan->budget, &plan->why) < 0)
        status = command_fail(EXIT_USAGE, "--steps=%s", plan->why.text);
    if (status != EXIT_YES || (status = read_offers(args, plan)) != EXIT_YES)
        return status;
    plan->fit =
        placement_find(&plan->bundles, &plan->offers, plan->budget, &plan->placement, &plan->why);
    if (plan->fit == FIT_NO && plan->expired.count > 0)
        plan_reclaim(plan);
    if (args_flag(args, "json"))
        print_json(plan);
    else if (plan->fit == FIT_YES)
        print_table(plan, args);
    else
        command_fail(EXIT_NO, "%s%s", plan->why.text,
                     plan->fit == FIT_UNKNOWN ? "; --steps allows a longer search" : "");
    return plan->fit == FIT_YES ? EXIT_YES : EXIT_NO;
}

static int run(const struct command_args *args)
{
    struct plan plan = {.budget = PLACEMENT_STEPS};
    int status = make_plan(&plan, args);

    free(plan.reclaims);
    reclaimable_jobs_clear(&plan.expired);
    placement_clear(&plan.placement);
    offers_clear(&plan.offers);
    bundle_list_clear(&plan.bundles);
    return status;
}

const struct command plan_command = {
    .name = "plan",
    .operands = "",
    .summary = "Show where bundles would go, or why they cannot",
    .flags =
        (const struct flag[]){
            FLAG_BUNDLES,
            FLAG_STRATEGY,
            {"offers", "FILE", "plan on what `smesh offers --json` printed; - is standard input"},
            {"job", "JOB", "plan on that job's pool (the default inside a job)"},
            {"cluster", NULL, "plan on the cluster (the default outside a job)"},
            {"steps", "N", "the budget of the search (40000000, about 0.3s)"},
            FLAGS_TABLE,
            {0}},
    .run = run,
};
