/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/spares.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/os/clock.h"
#include "common/restart/headcount.h"
#include "plugin/launcher/docket.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/tenure.h"

static int64_t spare_count(const struct launch *launch)
{
    return settings_number(&launch->settings, SETTING_SPARES);
}

static bool lists_each_rank(const struct invocation *typed)
{
    const char *nodes = invocation_value(typed, "nodelist");
    const char *distribution = invocation_value(typed, "distribution");

    return (nodes && strchr(nodes, '/')) || (!nodes && getenv("SLURM_HOSTFILE")) ||
           invocation_value(typed, "nodefile") ||
           (distribution && strcasestr(distribution, "arbitrary"));
}

int spares_check(const struct launch *launch, struct error *error)
{
    const struct settings *settings = &launch->settings;

    if (!spare_count(launch))
        return 0;
    if (!settings_restart(&launch->settings) && settings->origin[SETTING_SPARES] == ORIGIN_FLAG &&
        settings->origin[SETTING_ON_FAILURE] == ORIGIN_FLAG)
        return error_set(error,
                         "--mesh-on-failure=%s never moves a rank to a spare: use restart, or "
                         "leave out --mesh-spares",
                         settings_text(settings, SETTING_ON_FAILURE));
    if (invocation_value(launch->typed, "relative") ||
        invocation_value(launch->typed, "het-group") || lists_each_rank(launch->typed))
        return error_set(error, "--mesh-spares chooses the nodes itself: leave out --relative, "
                                "--het-group, host files and --distribution=arbitrary");
    return 0;
}

static int64_t count_hosts(const char *hostlist)
{
    json_t *names = hosts_expand(hostlist);
    size_t count = json_array_size(names);

    json_decref(names);
    return (int64_t)count;
}

static struct headcount own_counts(const struct invocation *typed)
{
    char *rest;
    struct headcount own = {
        .nodes = invocation_number(invocation_value(typed, "nodes"), &rest),
        .tasks = invocation_number(invocation_value(typed, "ntasks"), NULL),
        .tasks_per_node = invocation_number(invocation_value(typed, "ntasks-per-node"), NULL),
    };

    own.most_nodes = *rest == '-' ? invocation_number(rest + 1, NULL) : 0;
    if (!own.nodes)
        own.nodes = count_hosts(invocation_value(typed, "nodelist"));
    return own;
}

int spares_check_job(const struct launch *launch, struct error *error)
{
    struct headcount own = own_counts(launch->typed);
    struct headcount job = {.nodes = MAX(own.nodes, own.most_nodes)};

    if (!invocation_value(launch->typed, "nodes") || launch_has_bundles(launch))
        return 0;
    return headcount_of_step(&own, &(struct headcount){0}, &job, spare_count(launch), error);
}

int spares_request(const struct launch *launch, struct invocation *request, struct error *error)
{
    struct headcount own = own_counts(launch->typed);
    struct headcount job;

    if (!spare_count(launch))
        return 0;
    if (invocation_value(request, "gpus"))
        return error_set(error, "--gpus does not say how many GPUs a spare needs: use "
                                "--gpus-per-node or --gpus-per-task with --mesh-spares");
    if (headcount_of_job(&job, &own, spare_count(launch), error) < 0)
        return -1;
    invocation_drop(request, "ntasks");
    invocation_add(request, "--nodes=%" PRId64 "-%" PRId64, job.nodes, job.most_nodes);
    if (job.tasks_per_node)
        invocation_add(request, "--ntasks-per-node=%" PRId64, job.tasks_per_node);
    if (job.tasks_per_node && job.nodes == job.most_nodes)
        invocation_add(request, "--ntasks=%" PRId64, job.nodes * job.tasks_per_node);
    return 0;
}

static int enrol(const struct launch *launch, const struct tenure *tenure, struct lineup *lineup)
{
    json_t *excluded = hosts_expand(invocation_value(launch->typed, "exclude"));
    int result = 0;

    for (size_t i = 0; result == 0 && i < json_array_size(tenure->nodes); i++) {
        const char *node = json_string_value(json_array_get(tenure->nodes, i));

        if (!hosts_has(excluded, node))
            result = lineup_add(lineup, node, true);
    }
    json_decref(excluded);
    return result;
}

/* Returns how many nodes it found to stand by. */
static int64_t choose(const struct launch *launch, struct lineup *lineup)
{
    json_t *required = hosts_expand(invocation_value(launch->typed, "nodelist"));
    struct suspicion suspicion = docket_read(launch);
    int64_t now = clock_wall();
    int64_t chosen = 0;

    for (; chosen < spare_count(launch); chosen++) {
        struct member *worst = NULL;
        double worst_score = 0;

        for (struct member *member = lineup->members; member < lineup->members + lineup->count;
             member++) {
            double score = suspicion_score(&suspicion, member->name, now);

            score = score < SUSPICION_THRESHOLD ? 0 : score;
            if (member->working && score >= worst_score && !hosts_has(required, member->name)) {
                worst = member;
                worst_score = score;
            }
        }
        if (!worst)
            break;
        worst->working = false;
        worst->blames = worst_score > 0;
        if (worst_score > 0)
            launch_say(launch, "%s is a suspect, and stands by as a spare", worst->name);
    }
    suspicion_clear(&suspicion);
    json_decref(required);
    return chosen;
}

static void confine(const struct launch *launch, const struct lineup *lineup,
                    const struct headcount *step, struct invocation *srun)
{
    const char *excluded = invocation_value(launch->typed, "exclude");
    struct text nodes = {0};

    text_add(&nodes, "%s", excluded ? excluded : "");
    for (size_t i = 0; i < lineup->count; i++) {
        if (!lineup->members[i].working)
            text_add(&nodes, "%s%s", nodes.length ? "," : "", lineup->members[i].name);
    }
    invocation_drop(srun, "nodes");
    invocation_add(srun, "--exclude=%s", text_string(&nodes));
    invocation_add(srun, "--nodes=%" PRId64, step->nodes);
    if (step->tasks)
        invocation_add(srun, "--ntasks=%" PRId64, step->tasks);
    text_clear(&nodes);
}

int spares_set_aside(const struct launch *launch, const struct tenure *tenure,
                     struct lineup *lineup, struct invocation *srun, struct error *error)
{
    if (enrol(launch, tenure, lineup) < 0)
        return error_set(error, "out of memory");
    if (!spare_count(launch))
        return 0;

    bool bundles = launch_has_bundles(launch);
    struct headcount own = bundles ? (struct headcount){0} : own_counts(launch->typed);
    struct headcount step;
    struct headcount job = {
        .nodes = (int64_t)lineup->count,
        .tasks = invocation_number(getenv("SLURM_NTASKS"), NULL),
        .tasks_per_node = invocation_number(getenv("SLURM_NTASKS_PER_NODE"), NULL),
    };

    /* Inheriting must not break a script, such as one that sets up all the job's nodes first. */
    if (launch->settings.origin[SETTING_SPARES] < ORIGIN_FLAG &&
        own.nodes + spare_count(launch) > job.nodes && own.nodes) {
        launch_say(launch, "this step's own nodes leave no room for the spares, so it has none");
        return 0;
    }
    if (headcount_of_step(&step, &own, &job, spare_count(launch), error) < 0)
        return -1;
    if (choose(launch, lineup) < spare_count(launch))
        return error_set(error, "--nodelist leaves too few of the job's nodes for --mesh-spares: "
                                "name only the working nodes");
    if (!bundles)
        confine(launch, lineup, &step, srun);
    return 0;
}
