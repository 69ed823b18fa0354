/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/spares.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/restart/headcount.h"
#include "common/text/sanitize.h"
#include "plugin/launcher/docket.h"
#include "plugin/launcher/wishes.h"
#include "plugin/slurm/allocation.h"
#include "plugin/slurm/hosts.h"

#define FIND_THE_MASTER                                                                            \
    "have the ranks run `scontrol show hostnames $SLURM_STEP_NODELIST | head -1` to find their "   \
    "master"

static int64_t spare_count(const struct launch *launch)
{
    return settings_number(&launch->settings, SETTING_SPARES);
}

static bool is_inherited(const struct launch *launch)
{
    return launch->settings.origin[SETTING_SPARES] < ORIGIN_FLAG;
}

/* Takes the result of a check, and excuses a failure where the spares are inherited. */
static int give_way(struct launch *launch, int result, const struct error *error)
{
    if (result == 0 || !is_inherited(launch))
        return result;
    launch_say(launch, "this %s has no spares: %s", launch->tool == TOOL_SRUN ? "step" : "job",
               error->text);
    launch_unset(launch, SETTING_SPARES);
    return 0;
}

static bool lists_each_rank(const struct invocation *typed)
{
    const char *nodes = invocation_value(typed, "nodelist");
    const char *distribution = invocation_value(typed, "distribution");

    return (nodes && strchr(nodes, '/')) || (!nodes && getenv("SLURM_HOSTFILE")) ||
           invocation_value(typed, "nodefile") ||
           (distribution && strcasestr(distribution, "arbitrary"));
}

static int check_step(const struct launch *launch, struct error *error)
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

int spares_check(struct launch *launch, struct error *error)
{
    return give_way(launch, check_step(launch, error), error);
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

/* What sbatch or salloc asks for, also in the script's #SBATCH lines. */
static struct headcount job_counts(const struct launch *launch)
{
    struct wishes wishes = wishes_read(launch);
    char *rest;
    struct headcount job = {
        .nodes = invocation_number(wishes_value(&wishes, "nodes"), &rest),
        .tasks = invocation_number(wishes_value(&wishes, "ntasks"), NULL),
        .tasks_per_node = invocation_number(wishes_value(&wishes, "ntasks-per-node"), NULL),
    };

    job.most_nodes = *rest == '-' ? invocation_number(rest + 1, NULL) : job.nodes;
    /* These spread the tasks in ways of their own. */
    if (wishes_value(&wishes, "ntasks-per-gpu") || wishes_value(&wishes, "distribution") ||
        wishes_value(&wishes, "overcommit"))
        job.tasks = 0;
    wishes_clear(&wishes);
    return job;
}

int spares_check_job(struct launch *launch, struct error *error)
{
    if (!spare_count(launch) || launch_has_bundles(launch))
        return 0;

    struct headcount job = {.nodes = job_counts(launch).most_nodes};
    struct headcount step;

    if (!job.nodes)
        return 0;
    return give_way(
        launch, headcount_of_step(&step, &(struct headcount){0}, &job, spare_count(launch), error),
        error);
}

/* Left alone, Slurm fills the first node and gives each other one task, too few for a spare. */
static void spread_tasks(const struct launch *launch, struct invocation *request)
{
    struct headcount job = job_counts(launch);

    if (!job.tasks_per_node && job.nodes && job.nodes == job.most_nodes && job.tasks > job.nodes &&
        job.tasks % job.nodes == 0)
        invocation_add(request, "--ntasks-per-node=%" PRId64, job.tasks / job.nodes);
}

static int enlarge(const struct launch *launch, struct invocation *request, struct error *error)
{
    struct headcount own = own_counts(launch->typed);
    struct headcount job;

    if (invocation_value(request, "gpus"))
        return error_set(error, "--gpus does not say how many GPUs a spare needs: use "
                                "--gpus-per-node or --gpus-per-task with --mesh-spares");
    if (headcount_of_job(&job, &own, spare_count(launch), error) < 0)
        return -1;
    /* A site's spares must not make a job that its cluster cannot hold. */
    if (launch->settings.origin[SETTING_SPARES] == ORIGIN_SITE)
        job.nodes -= spare_count(launch);
    invocation_drop(request, "ntasks");
    invocation_add(request, "--nodes=%" PRId64 "-%" PRId64, job.nodes, job.most_nodes);
    if (job.tasks_per_node)
        invocation_add(request, "--ntasks-per-node=%" PRId64, job.tasks_per_node);
    if (job.tasks_per_node && job.nodes == job.most_nodes)
        invocation_add(request, "--ntasks=%" PRId64, job.nodes * job.tasks_per_node);
    return 0;
}

int spares_request(struct launch *launch, struct invocation *request, struct error *error)
{
    if (!spare_count(launch))
        return 0;
    if (launch->tool == TOOL_SRUN)
        return give_way(launch, enlarge(launch, request, error), error);
    spread_tasks(launch, request);
    return 0;
}

static int enrol(const struct launch *launch, const struct job_status *job_status,
                 struct lineup *lineup)
{
    json_t *excluded = hosts_expand(invocation_value(launch->typed, "exclude"));
    int result = 0;

    for (size_t i = 0; result == 0 && i < json_array_size(job_status->nodes); i++) {
        const char *node = json_string_value(json_array_get(job_status->nodes, i));

        if (!hosts_has(excluded, node))
            result = lineup_add(lineup, node, true);
    }
    json_decref(excluded);
    return result;
}

/* All that the ranks are told: the command, and the variables that are not Slurm's. */
static void gather_words(const struct launch *launch, struct text *text)
{
    const char *word;

    for (int i = 0; (word = invocation_word(launch->typed, i)); i++)
        text_add(text, "%s ", word);
    for (char **entry = environ; *entry; entry++) {
        if (strncmp(*entry, "SLURM_", strlen("SLURM_")) != 0)
            text_add(text, "\n%s", *entry);
    }
}

/* An address or an alias is taken for the job's first node, from which scripts get it. */
static void find_master(const struct job_status *job_status, const char *words, bool own_job,
                        struct crew *crew)
{
    const char *first = json_string_value(json_array_get(job_status->nodes, 0));

    crew->first = first && !own_job ? lineup_find(&crew->lineup, first) : NULL;
    if (!assumption_of_master(&crew->told, words))
        return;
    crew->master = lineup_find(&crew->lineup, crew->told.value);
    if (!crew->master)
        crew->master = crew->first;
}

bool spares_must_keep(const struct launch *launch, const struct crew *crew,
                      const struct member *member)
{
    if (member != crew->master)
        return false;
    launch_say(launch, "%s keeps its ranks, since %s points to it: to let a spare replace it, %s",
               member->name, SANITIZED(crew->told.name, sizeof(crew->told.name)), FIND_THE_MASTER);
    return true;
}

void spares_mention_absence(const struct launch *launch, const struct crew *crew,
                            const struct member *member)
{
    if (member == crew->master)
        launch_say(launch, "%s still points to %s, which runs no rank: %s",
                   SANITIZED(crew->told.name, sizeof(crew->told.name)), member->name,
                   FIND_THE_MASTER);
    else if (member == crew->first)
        launch_say(launch,
                   "%s, the job's first host, runs no rank: if the script sends them there, %s",
                   member->name, FIND_THE_MASTER);
}

/* The working node that is most suspect, or else the last; NULL if all are `required`. */
static struct member *next_spare(struct crew *crew, const struct suspect_list *suspects,
                                 const json_t *required)
{
    struct member *worst = NULL;
    double worst_score = 0;
    int64_t now = clock_wall();

    for (size_t i = 0; i < crew->lineup.count; i++) {
        struct member *member = &crew->lineup.members[i];
        double score = suspect_list_score(suspects, member->name, now);

        score = score < SUSPECT_THRESHOLD ? 0 : score;
        if (member->working && score >= worst_score && member != crew->master &&
            !hosts_has(required, member->name)) {
            worst = member;
            worst_score = score;
        }
    }
    if (worst)
        worst->blames = worst_score > 0;
    return worst;
}

/* Slurm counts a step until it gives up on its lost node, also against the job's later steps. */
static bool lost_step_lingers(const struct launch *launch, const struct suspect_list *suspects)
{
    json_t *busy = NULL;
    bool lingers = false;

    for (size_t i = 0; i < suspects->count && !lingers; i++) {
        const struct suspect_entry *evidence = &suspects->evidence[i];

        if (evidence->job != launch_job_id(launch) || evidence->reason != SUSPECT_LOST)
            continue;
        if (!busy)
            busy = allocation_busy_nodes(evidence->job, NULL);
        lingers = json_object_get(busy, evidence->node);
    }
    json_decref(busy);
    return lingers;
}

static int choose(const struct launch *launch, struct crew *crew, int64_t count,
                  struct error *error)
{
    json_t *required = hosts_expand(invocation_value(launch->typed, "nodelist"));
    struct suspect_list suspects = docket_read(launch);
    int64_t chosen = 0;

    for (struct member *spare; chosen < count && (spare = next_spare(crew, &suspects, required));
         chosen++) {
        spare->working = false;
        if (spare->blames)
            launch_say(launch, "%s is a suspect, and stands by as a spare", spare->name);
        spares_mention_absence(launch, crew, spare);
    }
    if (crew->master &&
        suspect_list_score(&suspects, crew->master->name, clock_wall()) >= SUSPECT_THRESHOLD)
        spares_must_keep(launch, crew, crew->master);
    crew->bereaved = lost_step_lingers(launch, &suspects);
    suspect_list_clear(&suspects);
    json_decref(required);
    if (chosen == count)
        return 0;
    for (size_t i = 0; i < crew->lineup.count; i++)
        crew->lineup.members[i].working = true;
    return error_set(error, "--nodelist leaves too few of the job's nodes for --mesh-spares: name "
                            "only the working nodes");
}

/* The ranks would wait for ever for those that the script has counted and a spare does not run. */
static int check_counts(const struct launch *launch, const char *words, const struct headcount *own,
                        const struct headcount *job, struct error *error)
{
    struct assumption count;

    /* Such a step may be there to set up all the job's nodes. */
    if (is_inherited(launch) && headcount_needs_spares(own, job, spare_count(launch)))
        return error_set(error, "its own -N or -n leaves no room for them: without those, it takes "
                                "all the working nodes");
    if (own->nodes || own->tasks || launch->own_job ||
        !assumption_of_count(&count, words, job->nodes, job->tasks ? job->tasks : job->nodes))
        return 0;

    const char *variable = count.of_tasks ? "SLURM_NTASKS" : "SLURM_NNODES";
    int64_t each = count.of_tasks ? MAX(1, job->tasks / job->nodes) : 1;

    return error_set(error,
                     "%s=%s counts the spares too: write $((%s - %" PRId64
                     ")) in the script, or have the ranks read %s",
                     SANITIZED(count.name, sizeof(count.name)), SANITIZED(count.value, 32),
                     variable, each * spare_count(launch), variable);
}

/* A job that srun made has the site's spares only as far as nodes were free. If it has none, the
 * step does without them, and says so. */
static void settle_for_fewer(struct launch *launch, const struct lineup *lineup)
{
    struct headcount own = own_counts(launch->typed);
    struct headcount working;
    char number[24];

    if (!launch->own_job || launch->settings.origin[SETTING_SPARES] != ORIGIN_SITE ||
        launch_has_bundles(launch) || headcount_of_job(&working, &own, 0, NULL) < 0)
        return;

    int64_t extra = (int64_t)lineup->count - working.nodes;

    snprintf(number, sizeof(number), "%" PRId64, extra);
    if (extra > 0 && extra < spare_count(launch))
        settings_set(&launch->settings, SETTING_SPARES, number, ORIGIN_SITE, NULL);
}

/* srun would ask the working nodes for all of the job's GPUs, and wait for them for ever. */
static int check_gpus(const struct launch *launch, const struct headcount *own, struct error *error)
{
    if (!getenv("SLURM_GPUS") || own->nodes || invocation_value(launch->typed, "gpus"))
        return 0;
    return error_set(error, "the job's --gpus counts those of the spares too: ask for the job with "
                            "--gpus-per-node or --gpus-per-task");
}

/* How many nodes Slurm has taken from the job since its variables were set. */
static int64_t count_gone(const struct launch *launch, const struct job_status *job_status)
{
    if (launch->own_job || invocation_number(getenv("SLURM_JOB_ID"), NULL) != launch_job_id(launch))
        return 0;
    return MAX(0, count_hosts(getenv("SLURM_JOB_NODELIST")) -
                      (int64_t)json_array_size(job_status->nodes));
}

/* Given --exclude, srun takes the first of the other nodes even if they are busy. So a step that
 * needs only some of them is left to Slurm, unless a node must be avoided or kept. */
static void let_float(struct crew *crew)
{
    for (size_t i = 0; i < crew->lineup.count; i++) {
        if (crew->lineup.members[i].blames || crew->master)
            return;
    }
    for (size_t i = 0; i < crew->lineup.count; i++)
        crew->lineup.members[i].working = true;
    crew->floats = true;
}

static void size_step(const struct launch *launch, const struct headcount *own,
                      const struct headcount *job, const struct headcount *step,
                      struct invocation *srun)
{
    if (!own->tasks && !own->nodes && !own->tasks_per_node && !job->tasks_per_node &&
        job->tasks % job->nodes != 0)
        launch_say(launch,
                   "%" PRId64 " of the job's %" PRId64 " tasks run beside the spares: to choose "
                   "their number, give srun -n, or the job -N and --ntasks-per-node",
                   step->tasks, job->tasks);
    invocation_drop(srun, "nodes");
    invocation_add(srun, "--nodes=%" PRId64, step->nodes);
    if (step->tasks)
        invocation_add(srun, "--ntasks=%" PRId64, step->tasks);
}

/* The nodes that are `gone` have used up spares, and the step keeps the size that it had. */
static int reduce(const struct launch *launch, const char *words, int64_t gone, struct crew *crew,
                  struct invocation *srun, struct error *error)
{
    bool bundles = launch_has_bundles(launch);
    struct headcount own = bundles ? (struct headcount){0} : own_counts(launch->typed);
    struct headcount step;
    struct headcount job = {
        .nodes = (int64_t)crew->lineup.count + gone,
        .tasks = invocation_number(getenv("SLURM_NTASKS"), NULL),
        .tasks_per_node = invocation_number(getenv("SLURM_NTASKS_PER_NODE"), NULL),
    };

    if (gone > spare_count(launch))
        return error_set(error, "the job has lost more nodes than --mesh-spares=%" PRId64,
                         spare_count(launch));
    if (!bundles &&
        (check_counts(launch, words, &own, &job, error) < 0 || check_gpus(launch, &own, error) < 0))
        return -1;
    if (headcount_of_step(&step, &own, &job, spare_count(launch), error) < 0 ||
        choose(launch, crew, spare_count(launch) - gone, error) < 0)
        return -1;
    crew->shrunk = gone > 0;
    if (bundles)
        return 0;
    size_step(launch, &own, &job, &step, srun);
    if (step.nodes < job.nodes - spare_count(launch)) {
        crew->bereaved = false; /* small steps must still wait for each other */
        let_float(crew);
    }
    return 0;
}

int spares_set_aside(struct launch *launch, const struct job_status *job_status, struct crew *crew,
                     struct invocation *srun, struct error *error)
{
    struct text words = {0};

    if (enrol(launch, job_status, &crew->lineup) < 0)
        return error_set(error, "out of memory");
    if (!spare_count(launch))
        return 0;
    settle_for_fewer(launch, &crew->lineup);
    gather_words(launch, &words);
    find_master(job_status, text_string(&words), launch->own_job, crew);

    int result =
        reduce(launch, text_string(&words), count_gone(launch, job_status), crew, srun, error);

    result = give_way(launch, result, error);
    if (!spare_count(launch))
        crew->master = NULL;
    text_clear(&words);
    return result;
}
