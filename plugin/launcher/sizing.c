/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Asks Slurm for a job that is sure to hold the bundles. What the user asks for stands, and limits
 * the nodes that the bundles are tried on; only the rest is added. In order of preference the job
 * asks for totals, where the scheduler places bundles; for equal nodes; or for whole, named ones.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "common/bundles/footprint.h"
#include "common/scheduler/totals.h"
#include "plugin/launcher/booking.h"
#include "plugin/launcher/bundles.h"
#include "plugin/launcher/seating.h"
#include "plugin/launcher/wishes.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/partition_nodes.h"
#include "plugin/slurm/scheduler_features.h"
#include "plugin/slurm/usage.h"

struct sizing {
    struct launch *launch;
    const struct request *request;
    struct wishes wishes;
    const char *partitions; /* the first of these is being tried; NULL for the default */
    struct partition_nodes catalog;
    bool blind; /* the site hides its nodes, and the catalog is made up */
    struct footprint_terms terms;
    int64_t own_gpus;  /* on each node, as the user asks; or 0 */
    struct text words; /* the options to add, with a space after each */
};

static const char *wish(const struct sizing *sizing, const char *option)
{
    return wishes_value(&sizing->wishes, option);
}

static int64_t wished_mebibytes(const struct sizing *sizing, const char *option)
{
    uint64_t bytes = 0;

    if (wish(sizing, option))
        size_parse(wish(sizing, option), &bytes, NULL);
    return (int64_t)MIN(bytes >> 20, AMOUNT_MAX / AMOUNT_ONE);
}

static bool wishes_memory(const struct sizing *sizing)
{
    return wish(sizing, "mem") || wish(sizing, "mem-per-cpu") || wish(sizing, "mem-per-gpu");
}

static const char *wished_gres(const struct sizing *sizing)
{
    const char *gres = wish(sizing, "gres");

    return gres && strcasecmp(gres, "none") != 0 ? gres : NULL;
}

/* The count at the end of "a100:2" or "2"; a type alone is one. */
static int64_t count_in(const char *item)
{
    const char *colon = memrchr(item, ':', strcspn(item, ","));
    char *end;
    int64_t count = invocation_number(colon ? colon + 1 : item, &end);

    return *end == '\0' || *end == ',' ? MIN(count, GPUS_MAX) : 1;
}

static int64_t wished_gpus(const struct sizing *sizing)
{
    const char *gres = wished_gres(sizing);
    const char *item = gres ? strstr(gres, "gpu") : NULL;

    item = item ? item : wish(sizing, "gpus-per-node");
    return item ? count_in(item) : 0;
}

static void read_terms(struct sizing *sizing, size_t named)
{
    const char *nodes = wish(sizing, "nodes");
    uint32_t spares = (uint32_t)settings_number(&sizing->launch->settings, SETTING_SPARES);
    uint32_t count = nodes ? (uint32_t)invocation_number(nodes, NULL) : (uint32_t)named;

    /* srun counts the working nodes, and the others all of the job's. */
    if (count && sizing->launch->tool != TOOL_SRUN)
        count = count > spares ? count - spares : 1;
    sizing->terms = (struct footprint_terms){.nodes = count,
                                             .spares = spares,
                                             .most_nodes = sizing->catalog.most_nodes,
                                             .mem_per_cpu = sizing->catalog.mem_per_cpu};
}

static void limit_node(const struct sizing *sizing, struct offer *node)
{
    int64_t *amounts = node->amounts;
    int64_t mem = wished_mebibytes(sizing, "mem") * AMOUNT_ONE;
    int64_t mem_of_cpus = wished_mebibytes(sizing, "mem-per-cpu") * amounts[RESOURCE_CPU];

    if (mem || mem_of_cpus)
        amounts[RESOURCE_MEM] = MIN(amounts[RESOURCE_MEM], mem ? mem : mem_of_cpus);
    if (sizing->own_gpus)
        offer_set_gpus(node, MIN(amounts[RESOURCE_GPU], sizing->own_gpus * AMOUNT_ONE));
}

/* Enough nodes of any size, with the user's `named` ones first. Slurm judges what comes of it. */
static int make_up_catalog(struct sizing *sizing, const json_t *named, struct error *error)
{
    int64_t count =
        MAX(invocation_number(wish(sizing, "nodes"), NULL), sizing->request->bundle_count) +
        settings_number(&sizing->launch->settings, SETTING_SPARES) +
        (int64_t)json_array_size(named);

    offers_clear(&sizing->catalog.offers);
    sizing->catalog.most_nodes = UINT32_MAX;
    sizing->blind = true;
    for (int64_t n = 0; n < MIN(count, OFFERS_MAX); n++) {
        const char *name = json_string_value(json_array_get(named, (size_t)n));
        struct offer *node = offers_add(&sizing->catalog.offers, name ? name : "?", error);

        if (!node)
            return -1;
        node->amounts[RESOURCE_CPU] = UINT16_MAX * AMOUNT_ONE;
        node->amounts[RESOURCE_MEM] = AMOUNT_MAX;
        offer_set_gpus(node, GPUS_MAX * AMOUNT_ONE);
    }
    return 0;
}

static int load_catalog(struct sizing *sizing, const json_t *named, struct error *error)
{
    if (partition_nodes_load(&sizing->catalog, sizing->partitions, wish(sizing, "constraint"),
                             error) == 0)
        return 0;
    return usage_nodes_are_private() ? make_up_catalog(sizing, named, error) : -1;
}

/* Leaves in the catalog the nodes that the job may get, with what it may get of each. */
static int survey(struct sizing *sizing, struct error *error)
{
    const char *resources = settings_text(&sizing->launch->settings, SETTING_RESOURCES);
    struct offers *offers = &sizing->catalog.offers;
    const char *nodelist = wish(sizing, "nodelist");
    json_t *named = hosts_expand(nodelist && !strchr(nodelist, '/') ? nodelist : NULL);

    if (load_catalog(sizing, named, error) < 0) {
        json_decref(named);
        return -1;
    }

    json_t *excluded = hosts_expand(wish(sizing, "exclude"));
    uint32_t kept = 0;

    read_terms(sizing, json_array_size(named));
    sizing->own_gpus = wished_gpus(sizing);

    size_t count = json_array_size(named);
    bool only_named = count && count >= sizing->terms.nodes + sizing->terms.spares;

    for (uint32_t n = 0; n < offers->count; n++) {
        struct offer *node = &offers->nodes[n];

        limit_node(sizing, node);
        if (!hosts_has(excluded, node->node) && (!only_named || hosts_has(named, node->node)))
            offers->nodes[kept++] = *node;
    }
    offers->count = kept;
    json_decref(named);
    json_decref(excluded);
    return resources ? offers_add_resources(offers, resources, error) : 0;
}

/* Nodes that are down count only if the bundles cannot do without them: then the job waits. */
static int place_anywhere(struct sizing *sizing, struct placement *placement, struct error *error)
{
    struct offers *offers = &sizing->catalog.offers;

    if (placement_find(sizing->request, offers, PLACEMENT_STEPS, placement, error) == FIT_YES)
        return 0;
    for (uint32_t n = 0; n < offers->count; n++)
        offers->nodes[n].closed = false;
    if (placement_find(sizing->request, offers, PLACEMENT_STEPS, placement, error) == FIT_YES)
        return 0;
    return error_prefix(error, "no job with these options can hold the bundles");
}

/* Whether the ranks could open their GPUs only if the job's nodes go together. */
static bool needs_like_nodes(const struct sizing *sizing)
{
    const struct request *request = sizing->request;

    return request_total(request, RESOURCE_GPU) > 0 && request->bundle_count > 1 &&
           request->strategy != STRATEGY_STRICT_PACK && usage_devices_are_constrained();
}

static bool has_like_nodes(const struct sizing *sizing, const struct placement *placement)
{
    const struct offer *nodes = sizing->catalog.offers.nodes;

    for (uint32_t b = 1; b < sizing->request->bundle_count; b++) {
        if (!seating_gpus_go_together(nodes[placement->spots[0].node].gpu_count,
                                      nodes[placement->spots[b].node].gpu_count))
            return false;
    }
    return true;
}

/* The srun that holds the job makes a step of the totals, which may be more than the job gets, and
 * on nodes that get no GPU. So that step must take no GRES, which it can be told only if the job
 * has none for each node. It is told by a variable, as 24.11 forgets a --gres=none. */
static bool ask_for_totals(struct sizing *sizing, struct invocation *job)
{
    struct totals totals = totals_of(sizing->request);
    bool holds_gpus = sizing->launch->tool == TOOL_SRUN && totals.gpus;

    if (sizing->terms.spares || sizing->launch->advisory || sizing->own_gpus ||
        (holds_gpus && wished_gres(sizing)) || !scheduler_features_load().bundles ||
        needs_like_nodes(sizing))
        return false;

    char *hint = totals_hint(sizing->request);

    if (!hint)
        return false;
    invocation_setenv(job, ENV_BUNDLES_HINT, hint);
    text_add(&sizing->words, "--ntasks=%" PRId64 " ", totals.cpus);
    /* Slurm 26.05 takes the tasks for the most nodes, and holds a job that is over MaxNodes. */
    if (!wish(sizing, "nodes") && totals.cpus > sizing->catalog.most_nodes)
        text_add(&sizing->words, "--nodes=1-%" PRIu32 " ", sizing->catalog.most_nodes);
    if (totals.gpus && !wish(sizing, "gpus"))
        text_add(&sizing->words, "--gpus=%" PRId64 " ", totals.gpus);
    if (totals.mem_per_cpu && !wishes_memory(sizing))
        text_add(&sizing->words, "--mem-per-cpu=%" PRId64 "M ", totals.mem_per_cpu);
    if (holds_gpus)
        invocation_setenv(job, "SLURM_STEP_GRES", "none");
    if (sizing->launch->tool == TOOL_SRUN &&
        totals.cpus * AMOUNT_ONE > request_total(sizing->request, RESOURCE_CPU))
        text_add(&sizing->words, "--overcommit ");
    free(hint);
    return true;
}

/* A script's own number of tasks could be below the number of nodes, which Slurm would lower. */
static void ask_for_nodes(struct sizing *sizing, uint32_t count)
{
    if (!wish(sizing, "nodes") || sizing->launch->tool == TOOL_SRUN)
        text_add(&sizing->words, "--nodes=%" PRIu32 " ", count);
    if (wish(sizing, "ntasks"))
        text_add(&sizing->words, "--ntasks=%" PRIu32 " ",
                 MAX(count, sizing->launch->tool == TOOL_SRUN ? 0 : sizing->request->bundle_count));
}

/* Slurm rounds --mincpus down to whole tasks. In a job with GPUs it gives only the CPUs of the
 * tasks, once any option describes those. */
static bool tasks_outrank_mincpus(const struct sizing *sizing, bool has_gpus)
{
    static const char *const options[] = {
        "hint", "ntasks", "ntasks-per-node", "ntasks-per-socket", "overcommit", "threads-per-core"};

    for (size_t i = 0; has_gpus && i < sizeof(options) / sizeof(*options); i++) {
        if (wish(sizing, options[i]))
            return true;
    }
    return wish(sizing, "cpus-per-task");
}

static void ask_for_one_task_each(struct sizing *sizing, uint32_t nodes, int64_t cpus)
{
    const char *own = wish(sizing, "cpus-per-task");

    text_add(&sizing->words, "--ntasks=%" PRIu32 " --cpus-per-task=%" PRId64 " ", nodes,
             MAX(cpus, invocation_number(own, NULL)));
    if (wish(sizing, "ntasks-per-node"))
        text_add(&sizing->words, "--ntasks-per-node=1 ");
}

static bool ask_for_footprint(struct sizing *sizing)
{
    int64_t per_cpu = wished_mebibytes(sizing, "mem-per-cpu");
    const char *mincpus = wish(sizing, "mincpus");
    const char *gres = wished_gres(sizing);
    struct footprint footprint;

    if (!footprint_find(sizing->request, &sizing->catalog.offers, &sizing->terms, &footprint))
        return false;
    if (per_cpu)
        footprint.cpus = MAX(footprint.cpus, howmany(footprint.mem, per_cpu));
    if (mincpus)
        footprint.cpus = MAX(footprint.cpus, invocation_number(mincpus, NULL));
    ask_for_nodes(sizing, footprint.nodes + sizing->terms.spares);
    text_add(&sizing->words, "--mincpus=%" PRId64 " ", footprint.cpus);
    if (tasks_outrank_mincpus(sizing, footprint.gpus || sizing->own_gpus || wish(sizing, "gpus")))
        ask_for_one_task_each(sizing, footprint.nodes + sizing->terms.spares, footprint.cpus);
    if (footprint.mem && !wishes_memory(sizing))
        text_add(&sizing->words, "--mem=%" PRId64 "M ", footprint.mem);
    if (footprint.gpus && !sizing->own_gpus)
        text_add(&sizing->words, "--gres=%s%sgpu:%" PRId64 " ", gres ? gres : "", gres ? "," : "",
                 footprint.gpus);
    return true;
}

static int ask_for_whole_nodes(struct sizing *sizing, const struct placement *placement,
                               struct error *error)
{
    const struct footprint_terms *terms = &sizing->terms;

    if (terms->nodes && placement->nodes_used > terms->nodes)
        return error_set(error,
                         "the bundles need more than %" PRIu32 " node%s: leave out -N, or raise it",
                         terms->nodes, terms->nodes == 1 ? "" : "s");
    if (terms->spares)
        return error_set(error,
                         "too few equal nodes hold the bundles with %" PRIu32
                         " to spare: lower --mesh-spares",
                         terms->spares);
    if (sizing->blind)
        return error_set(error, "this site hides its nodes (PrivateData): say with -N how many the "
                                "bundles are to have");
    if (!has_like_nodes(sizing, placement) && needs_like_nodes(sizing))
        return error_set(error, "too few equal nodes hold the bundles: " SEATING_UNEVEN_GPUS
                                "; ask for less, or make the job yourself and run a step on each "
                                "kind of node");

    json_t *nodes = json_object();

    for (uint32_t b = 0; b < sizing->request->bundle_count; b++)
        json_object_set_new(nodes, sizing->catalog.offers.nodes[placement->spots[b].node].node,
                            json_true());

    json_t *list = hosts_compress(nodes);

    ask_for_nodes(sizing, MAX(placement->nodes_used, terms->nodes));
    if (!wish(sizing, "nodelist"))
        text_add(&sizing->words, "--nodelist=%s ", json_string_value(list));
    text_add(&sizing->words, "--exclusive ");
    if (request_total(sizing->request, RESOURCE_MEM) > 0 && !wishes_memory(sizing))
        text_add(&sizing->words, "--mem=0 ");
    json_decref(list);
    json_decref(nodes);
    return 0;
}

/* These would overrule the amounts that we add: Slurm would refuse the job, or make it too small.
 */
static int check_ratios(const struct sizing *sizing, struct error *error)
{
    static const struct {
        const char *option;
        int resource;
    } ratios[] = {{"cpus-per-gpu", RESOURCE_CPU},
                  {"gpus-per-task", RESOURCE_GPU},
                  {"mem-per-gpu", RESOURCE_MEM},
                  {"ntasks-per-gpu", RESOURCE_CPU}};

    for (size_t i = 0; !sizing->launch->advisory && i < sizeof(ratios) / sizeof(*ratios); i++) {
        if (wish(sizing, ratios[i].option) && request_total(sizing->request, ratios[i].resource))
            return error_set(error, "the bundles say what each rank gets: leave out --%s",
                             ratios[i].option);
    }
    return 0;
}

/* The scheduler could only say that no such nodes exist. */
static bool needs_more_nodes(const struct sizing *sizing, const struct placement *placement)
{
    const char *nodes = wish(sizing, "nodes");

    return nodes && !strchr(nodes, '-') && sizing->request->strategy != STRATEGY_SPREAD &&
           placement->nodes_used > sizing->terms.nodes;
}

static int size_job(struct sizing *sizing, struct invocation *job, struct error *error)
{
    struct placement placement = {0};
    int result = survey(sizing, error) < 0 ? -1 : place_anywhere(sizing, &placement, error);

    if (result == 0 && (needs_more_nodes(sizing, &placement) || !ask_for_totals(sizing, job)) &&
        !ask_for_footprint(sizing))
        result = ask_for_whole_nodes(sizing, &placement, error);
    placement_clear(&placement);
    return result;
}

/* For the first of the user's partitions that can hold the bundles. Slurm may still choose any that
 * has such nodes. */
static int size_in_any_partition(struct sizing *sizing, struct invocation *job, struct error *error)
{
    sizing->partitions = wish(sizing, "partition");
    while (size_job(sizing, job, error) < 0) {
        const char *comma = sizing->partitions ? strchr(sizing->partitions, ',') : NULL;

        if (!comma)
            return -1;
        sizing->partitions = comma + 1;
        offers_clear(&sizing->catalog.offers);
    }
    return 0;
}

/* The sruns of a job inherit the bundles themselves, so that their file may be gone by then. */
static int hand_down(const struct launch *launch, struct invocation *job, struct error *error)
{
    const struct booking *booking = launch->booking;

    if (launch->tool == TOOL_SRUN || *settings_text(&launch->settings, SETTING_BUNDLES) != '@')
        return 0;
    if (strlen(booking->spec) > SETTING_TEXT_MAX)
        return error_set(error,
                         "--mesh-bundles: a job keeps at most %d bytes of bundles: put equal ones "
                         "together, or give the file to srun",
                         SETTING_TEXT_MAX);
    invocation_add(job, "--mesh-bundles=%s", booking->spec);
    if (booking->request.strategy != STRATEGY_PACK)
        invocation_add(job, "--mesh-strategy=%s", strategy_name(booking->request.strategy));
    return 0;
}

static void deliver(struct sizing *sizing, struct invocation *job)
{
    const struct launch *launch = sizing->launch;

    if (launch->advisory) {
        fprintf(stderr,
                "sbatch: a script on standard input must ask for its own resources; these bundles "
                "need: %.*s\n",
                (int)sizing->words.length - 1, text_string(&sizing->words));
        return;
    }
    /* The srun that holds the job never starts its tasks, and has another number of them. */
    invocation_drop(job, "multi-prog");
    for (char *rest = sizing->words.data, *word; (word = strsep(&rest, " ")) && *word;)
        invocation_add(job, "%s", word);
}

int bundles_request(struct launch *launch, struct invocation *request, struct error *error)
{
    const struct booking *booking = booking_of(launch, error);

    if (!booking)
        return -1;
    if (booking->lease)
        return error_set(error, "--mesh-lease needs the lease's job: run it there, or add --jobid");

    struct sizing sizing = {
        .launch = launch, .request = &booking->request, .wishes = wishes_read(launch)};
    int result = -1;

    if (booking_check_tasks(booking, wish(&sizing, "ntasks"), error) == 0 &&
        check_ratios(&sizing, error) == 0 && hand_down(launch, request, error) == 0 &&
        size_in_any_partition(&sizing, request, error) == 0) {
        deliver(&sizing, request);
        result = 0;
    }
    text_clear(&sizing.words);
    offers_clear(&sizing.catalog.offers);
    wishes_clear(&sizing.wishes);
    return result;
}
