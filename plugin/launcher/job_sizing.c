/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/job_sizing.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "common/bundles/footprint.h"
#include "common/scheduler/totals.h"
#include "plugin/launcher/binding.h"
#include "plugin/launcher/bundles.h"
#include "plugin/launcher/implicit_options.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/conf.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/partition_nodes.h"
#include "plugin/slurm/scheduler_features.h"
#include "plugin/slurm/scontrol.h"

struct sizing {
    struct launcher *launcher;
    const struct bundle_list *bundles;
    const char *partitions; /* the first of these is being tried; NULL for the default */
    struct partition_nodes partition;
    bool nodes_hidden; /* by PrivateData, so `partition` comes from assume_nodes */
    struct footprint_limits limits;
    int64_t own_gpus;    /* per node, by the user's options; or 0 */
    struct text options; /* to add, with a space after each */
};

static const char *option(const struct sizing *sizing, const char *name)
{
    return submit_option(sizing->launcher, name);
}

static int64_t option_mebibytes(const struct sizing *sizing, const char *name)
{
    uint64_t bytes = 0;

    if (option(sizing, name))
        size_parse(option(sizing, name), &bytes, NULL);
    return (int64_t)MIN(bytes >> 20, AMOUNT_MAX / AMOUNT_ONE);
}

static bool has_memory_option(const struct sizing *sizing)
{
    return option(sizing, "mem") || option(sizing, "mem-per-cpu") || option(sizing, "mem-per-gpu");
}

static const char *gres_option(const struct sizing *sizing)
{
    const char *gres = option(sizing, "gres");

    return gres && strcasecmp(gres, "none") != 0 ? gres : NULL;
}

/* The count at the end of "a100:2" or "2"; a type alone is one. */
static int64_t parse_gpu_count(const char *item)
{
    const char *colon = memrchr(item, ':', strcspn(item, ","));
    char *end;
    int64_t count = cmdline_number(colon ? colon + 1 : item, &end);

    return *end == '\0' || *end == ',' ? MIN(count, GPUS_MAX) : 1;
}

static int64_t gpus_option(const struct sizing *sizing)
{
    const char *gres = gres_option(sizing);
    const char *item = gres ? strstr(gres, "gpu") : NULL;

    item = item ? item : option(sizing, "gpus-per-node");
    return item ? parse_gpu_count(item) : 0;
}

static void read_limits(struct sizing *sizing, size_t named)
{
    const char *nodes = option(sizing, "nodes");
    uint32_t spares = (uint32_t)launcher_spares(sizing->launcher);
    uint32_t count = nodes ? (uint32_t)cmdline_number(nodes, NULL) : (uint32_t)named;

    /* srun's -N counts only the working nodes. That of sbatch and salloc includes the spares. */
    if (count && sizing->launcher->tool != TOOL_SRUN)
        count = count > spares ? count - spares : 1;
    sizing->limits = (struct footprint_limits){.nodes = count,
                                               .spares = spares,
                                               .max_nodes = sizing->partition.max_nodes,
                                               .mem_per_cpu = sizing->partition.mem_per_cpu};
}

static void limit_node(const struct sizing *sizing, struct offer *node)
{
    int64_t *amounts = node->amounts;
    int64_t mem = option_mebibytes(sizing, "mem") * AMOUNT_ONE;
    int64_t mem_of_cpus = option_mebibytes(sizing, "mem-per-cpu") * amounts[RESOURCE_CPU];

    if (mem || mem_of_cpus)
        amounts[RESOURCE_MEM] = MIN(amounts[RESOURCE_MEM], mem ? mem : mem_of_cpus);
    if (sizing->own_gpus)
        offer_set_gpus(node, MIN(amounts[RESOURCE_GPU], sizing->own_gpus * AMOUNT_ONE));
}

/* Assumes enough nodes of unlimited size, the user's `named` ones first. Slurm then accepts or
 * refuses the job that results. */
static int assume_nodes(struct sizing *sizing, const json_t *named, struct error *error)
{
    int64_t count =
        MAX(cmdline_number(option(sizing, "nodes"), NULL), sizing->bundles->bundle_count) +
        launcher_spares(sizing->launcher) + (int64_t)json_array_size(named);

    offers_clear(&sizing->partition.offers);
    sizing->partition.max_nodes = UINT32_MAX;
    sizing->nodes_hidden = true;
    for (int64_t n = 0; n < MIN(count, OFFERS_MAX); n++) {
        const char *name = json_string_value(json_array_get(named, (size_t)n));
        struct offer *node = offers_add(&sizing->partition.offers, name ? name : "?", error);

        if (!node)
            return -1;
        node->amounts[RESOURCE_CPU] = UINT16_MAX * AMOUNT_ONE;
        node->amounts[RESOURCE_MEM] = AMOUNT_MAX;
        offer_set_gpus(node, GPUS_MAX * AMOUNT_ONE);
    }
    return 0;
}

static int load_nodes(struct sizing *sizing, const json_t *named, struct error *error)
{
    if (partition_nodes_load(&sizing->partition, sizing->partitions, option(sizing, "constraint"),
                             error) == 0)
        return 0;
    return conf_nodes_are_private() ? assume_nodes(sizing, named, error) : -1;
}

/* Loads the nodes that the job may get, each limited to the amounts that the user allows. */
static int load_candidates(struct sizing *sizing, struct error *error)
{
    const char *resources = settings_text(&sizing->launcher->settings, SETTING_RESOURCES);
    struct offers *offers = &sizing->partition.offers;
    const char *nodelist = option(sizing, "nodelist");
    json_t *named = hosts_expand(nodelist && !strchr(nodelist, '/') ? nodelist : NULL);

    if (load_nodes(sizing, named, error) < 0) {
        json_decref(named);
        return -1;
    }

    json_t *excluded = hosts_expand(option(sizing, "exclude"));
    uint32_t kept = 0;

    read_limits(sizing, json_array_size(named));
    sizing->own_gpus = gpus_option(sizing);

    size_t count = json_array_size(named);
    bool only_named = count && count >= sizing->limits.nodes + sizing->limits.spares;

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

/* Nodes that are down are used only if the bundles do not fit without them. The job then waits. */
static int place_bundles(struct sizing *sizing, struct placement *placement, struct error *error)
{
    struct offers *offers = &sizing->partition.offers;

    if (placement_find(sizing->bundles, offers, PLACEMENT_STEPS, placement, error) == FIT_YES)
        return 0;
    for (uint32_t n = 0; n < offers->count; n++)
        offers->nodes[n].closed = false;
    if (placement_find(sizing->bundles, offers, PLACEMENT_STEPS, placement, error) == FIT_YES)
        return 0;
    return error_prefix(error, "no job with these options can hold the bundles");
}

/* Whether the ranks can open their GPUs only if the nodes' GPU counts match. */
static bool needs_matching_gpus(const struct sizing *sizing)
{
    const struct bundle_list *bundles = sizing->bundles;

    return bundle_list_total(bundles, RESOURCE_GPU) > 0 && bundles->bundle_count > 1 &&
           bundles->strategy != STRATEGY_STRICT_PACK && scontrol_devices_are_constrained();
}

static bool has_matching_gpus(const struct sizing *sizing, const struct placement *placement)
{
    const struct offer *nodes = sizing->partition.offers.nodes;

    for (uint32_t b = 1; b < sizing->bundles->bundle_count; b++) {
        if (!binding_gpu_counts_match(nodes[placement->locations[0].node].gpu_count,
                                      nodes[placement->locations[b].node].gpu_count))
            return false;
    }
    return true;
}

/* The srun that allocates the job also creates a step from the totals, which may exceed what the
 * job gets, and include nodes without a GPU. So that step must take no GRES, which is possible only
 * if the job has no per-node GRES. A variable says so, since Slurm 24.11 forgets --gres=none. */
static bool size_by_totals(struct sizing *sizing, struct cmdline *job)
{
    struct totals totals = totals_of(sizing->bundles);
    bool holds_gpus = sizing->launcher->tool == TOOL_SRUN && totals.gpus;

    if (sizing->limits.spares || sizing->launcher->advisory || sizing->own_gpus ||
        (holds_gpus && gres_option(sizing)) || !scheduler_features_load().bundles ||
        needs_matching_gpus(sizing))
        return false;

    char *hint = totals_hint(sizing->bundles);

    if (!hint)
        return false;
    cmdline_putenv(job, ENV_BUNDLES_HINT "=%s", hint);
    text_add(&sizing->options, "--ntasks=%" PRId64 " ", totals.cpus);
    /* Slurm 26.05 uses the task count as the maximum node count, and holds a job over MaxNodes. */
    if (!option(sizing, "nodes") && totals.cpus > sizing->partition.max_nodes)
        text_add(&sizing->options, "--nodes=1-%" PRIu32 " ", sizing->partition.max_nodes);
    if (totals.gpus && !option(sizing, "gpus"))
        text_add(&sizing->options, "--gpus=%" PRId64 " ", totals.gpus);
    if (totals.mem_per_cpu && !has_memory_option(sizing))
        text_add(&sizing->options, "--mem-per-cpu=%" PRId64 "M ", totals.mem_per_cpu);
    if (holds_gpus)
        cmdline_putenv(job, "SLURM_STEP_GRES=none");
    if (sizing->launcher->tool == TOOL_SRUN &&
        totals.cpus * AMOUNT_ONE > bundle_list_total(sizing->bundles, RESOURCE_CPU))
        text_add(&sizing->options, "--overcommit ");
    free(hint);
    return true;
}

/* Slurm would lower the node count to a smaller --ntasks of the user's, so override that too. */
static void add_node_count(struct sizing *sizing, uint32_t count)
{
    if (!option(sizing, "nodes") || sizing->launcher->tool == TOOL_SRUN)
        text_add(&sizing->options, "--nodes=%" PRIu32 " ", count);
    if (option(sizing, "ntasks"))
        text_add(
            &sizing->options, "--ntasks=%" PRIu32 " ",
            MAX(count, sizing->launcher->tool == TOOL_SRUN ? 0 : sizing->bundles->bundle_count));
}

/* Slurm rounds --mincpus down to whole tasks. In a job with GPUs, any option about tasks makes it
 * allocate only the tasks' CPUs. */
static bool tasks_override_mincpus(const struct sizing *sizing, bool has_gpus)
{
    static const char *const options[] = {
        "hint", "ntasks", "ntasks-per-node", "ntasks-per-socket", "overcommit", "threads-per-core"};

    for (size_t i = 0; has_gpus && i < sizeof(options) / sizeof(*options); i++) {
        if (option(sizing, options[i]))
            return true;
    }
    return option(sizing, "cpus-per-task");
}

static void add_one_task_per_node(struct sizing *sizing, uint32_t nodes, int64_t cpus)
{
    const char *own = option(sizing, "cpus-per-task");

    text_add(&sizing->options, "--ntasks=%" PRIu32 " --cpus-per-task=%" PRId64 " ", nodes,
             MAX(cpus, cmdline_number(own, NULL)));
    if (option(sizing, "ntasks-per-node"))
        text_add(&sizing->options, "--ntasks-per-node=1 ");
}

static bool size_by_footprint(struct sizing *sizing)
{
    int64_t per_cpu = option_mebibytes(sizing, "mem-per-cpu");
    const char *mincpus = option(sizing, "mincpus");
    const char *gres = gres_option(sizing);
    struct footprint footprint;

    if (!footprint_find(sizing->bundles, &sizing->partition.offers, &sizing->limits, &footprint))
        return false;
    if (per_cpu)
        footprint.cpus = MAX(footprint.cpus, howmany(footprint.mem, per_cpu));
    if (mincpus)
        footprint.cpus = MAX(footprint.cpus, cmdline_number(mincpus, NULL));
    add_node_count(sizing, footprint.nodes + sizing->limits.spares);
    text_add(&sizing->options, "--mincpus=%" PRId64 " ", footprint.cpus);
    if (tasks_override_mincpus(sizing,
                               footprint.gpus || sizing->own_gpus || option(sizing, "gpus")))
        add_one_task_per_node(sizing, footprint.nodes + sizing->limits.spares, footprint.cpus);
    if (footprint.mem && !has_memory_option(sizing))
        text_add(&sizing->options, "--mem=%" PRId64 "M ", footprint.mem);
    if (footprint.gpus && !sizing->own_gpus)
        text_add(&sizing->options, "--gres=%s%sgpu:%" PRId64 " ", gres ? gres : "", gres ? "," : "",
                 footprint.gpus);
    return true;
}

static int size_by_whole_nodes(struct sizing *sizing, const struct placement *placement,
                               struct error *error)
{
    const struct footprint_limits *limits = &sizing->limits;

    if (limits->nodes && placement->nodes_used > limits->nodes)
        return error_set(error,
                         "the bundles need more than %" PRIu32 " node%s: leave out -N, or raise it",
                         limits->nodes, limits->nodes == 1 ? "" : "s");
    if (limits->spares)
        return error_set(error,
                         "too few equal nodes hold the bundles with %" PRIu32
                         " to spare: lower --mesh-spares",
                         limits->spares);
    if (sizing->nodes_hidden)
        return error_set(error, "this site hides its nodes (PrivateData): say with -N how many the "
                                "bundles are to have");
    if (!has_matching_gpus(sizing, placement) && needs_matching_gpus(sizing))
        return error_set(error, "too few equal nodes hold the bundles: " BINDING_UNEVEN_GPUS
                                "; ask for less, or make the job yourself and run a step on each "
                                "kind of node");

    json_t *nodes = json_object();

    for (uint32_t b = 0; b < sizing->bundles->bundle_count; b++)
        json_object_set_new(
            nodes, sizing->partition.offers.nodes[placement->locations[b].node].node, json_true());
    add_node_count(sizing, MAX(placement->nodes_used, limits->nodes));
    if (!option(sizing, "nodelist")) {
        text_add(&sizing->options, "--nodelist=");
        hosts_format(nodes, &sizing->options);
        text_add(&sizing->options, " ");
    }
    text_add(&sizing->options, "--exclusive ");
    if (bundle_list_total(sizing->bundles, RESOURCE_MEM) > 0 && !has_memory_option(sizing))
        text_add(&sizing->options, "--mem=0 ");
    json_decref(nodes);
    return 0;
}

/* These options would override ours, and Slurm would refuse the job or make it too small. */
static int check_ratios(const struct sizing *sizing, struct error *error)
{
    static const struct {
        const char *name;
        int resource;
    } ratios[] = {{"cpus-per-gpu", RESOURCE_CPU},
                  {"gpus-per-task", RESOURCE_GPU},
                  {"mem-per-gpu", RESOURCE_MEM},
                  {"ntasks-per-gpu", RESOURCE_CPU}};

    for (size_t i = 0; !sizing->launcher->advisory && i < sizeof(ratios) / sizeof(*ratios); i++) {
        if (option(sizing, ratios[i].name) &&
            bundle_list_total(sizing->bundles, ratios[i].resource))
            return error_set(error, "the bundles say what each rank gets: leave out --%s",
                             ratios[i].name);
    }
    return 0;
}

/* Catches a -N that is too low, for which slurmctld would only say that no such nodes exist. */
static bool needs_more_nodes(const struct sizing *sizing, const struct placement *placement)
{
    const char *nodes = option(sizing, "nodes");

    return nodes && !strchr(nodes, '-') && sizing->bundles->strategy != STRATEGY_SPREAD &&
           placement->nodes_used > sizing->limits.nodes;
}

static int size_job(struct sizing *sizing, struct cmdline *job, struct error *error)
{
    struct placement placement = {0};
    int result = load_candidates(sizing, error) < 0 ? -1 : place_bundles(sizing, &placement, error);

    if (result == 0 && (needs_more_nodes(sizing, &placement) || !size_by_totals(sizing, job)) &&
        !size_by_footprint(sizing))
        result = size_by_whole_nodes(sizing, &placement, error);
    placement_clear(&placement);
    return result;
}

/* Sizes the job for the first of the user's partitions that can hold the bundles. Slurm may still
 * choose any partition that has such nodes. */
static int size_in_any_partition(struct sizing *sizing, struct cmdline *job, struct error *error)
{
    sizing->partitions = option(sizing, "partition");
    while (size_job(sizing, job, error) < 0) {
        const char *comma = sizing->partitions ? strchr(sizing->partitions, ',') : NULL;

        if (!comma)
            return -1;
        sizing->partitions = comma + 1;
        offers_clear(&sizing->partition.offers);
    }
    return 0;
}

/* Passes the bundles instead of their file, which may be gone when the job's sruns need them. */
static int inline_bundle_file(const struct launcher *launcher, struct cmdline *job,
                              struct error *error)
{
    const struct bundle_source *source = &launcher->bundles;

    if (launcher->tool == TOOL_SRUN || *settings_text(&launcher->settings, SETTING_BUNDLES) != '@')
        return 0;
    if (strlen(source->spec) > SETTING_TEXT_MAX)
        return error_set(error,
                         "--mesh-bundles: a job keeps at most %d bytes of bundles: put equal ones "
                         "together, or give the file to srun",
                         SETTING_TEXT_MAX);
    cmdline_add(job, "--mesh-bundles=%s", source->spec);
    if (source->list.strategy != STRATEGY_PACK)
        cmdline_add(job, "--mesh-strategy=%s", strategy_name(source->list.strategy));
    return 0;
}

static void add_options(struct sizing *sizing, struct cmdline *job)
{
    const struct launcher *launcher = sizing->launcher;

    if (launcher->advisory) {
        fprintf(stderr,
                "sbatch: a script on standard input must ask for its own resources; these bundles "
                "need: %.*s\n",
                (int)sizing->options.length - 1, text_string(&sizing->options));
        return;
    }
    /* The srun that allocates the job starts no task, and has a different task count. */
    cmdline_remove(job, "multi-prog");
    cmdline_add_words(job, text_string(&sizing->options));
}

int job_sizing_apply(struct launcher *launcher, struct cmdline *job, struct error *error)
{
    struct sizing sizing = {.launcher = launcher, .bundles = &launcher->bundles.list};
    int result = -1;

    if (bundles_load(launcher, error) < 0)
        return -1;
    if (launcher->bundles.lease)
        return error_set(error, "--mesh-lease needs the lease's job: run it there, or add --jobid");
    if (bundles_check_tasks(&launcher->bundles, option(&sizing, "ntasks"), error) == 0 &&
        check_ratios(&sizing, error) == 0 && inline_bundle_file(launcher, job, error) == 0 &&
        size_in_any_partition(&sizing, job, error) == 0) {
        add_options(&sizing, job);
        result = 0;
    }
    text_clear(&sizing.options);
    offers_clear(&sizing.partition.offers);
    return result;
}
