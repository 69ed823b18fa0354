/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/spares.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/os/clock.h"
#include "common/restart/spare_sizing.h"
#include "common/text/prefix.h"
#include "common/text/sanitize.h"
#include "plugin/launcher/implicit_options.h"
#include "plugin/launcher/suspects_child.h"
#include "plugin/slurm/allocation.h"
#include "plugin/slurm/hosts.h"

static bool is_inherited(const struct launcher *launcher)
{
    return launcher->settings.origin[SETTING_SPARES] < ORIGIN_FLAG;
}

/* Passes on the `result` of a check, but turns a failure into no spares if they are inherited. */
static int drop_if_inherited(struct launcher *launcher, int result, const struct error *error)
{
    if (result == 0 || !is_inherited(launcher))
        return result;
    launcher_print(launcher, "this %s has no spares: %s",
                   launcher->tool == TOOL_SRUN ? "step" : "job", error->text);
    launcher_unset(launcher, SETTING_SPARES);
    return 0;
}

static bool has_rank_hostlist(const struct cmdline *original)
{
    const char *nodes = cmdline_value(original, "nodelist");
    const char *distribution = cmdline_value(original, "distribution");

    return (nodes && strchr(nodes, '/')) || (!nodes && getenv("SLURM_HOSTFILE")) ||
           cmdline_value(original, "nodefile") ||
           (distribution && strcasestr(distribution, "arbitrary"));
}

static int check_step(const struct launcher *launcher, struct error *error)
{
    const struct settings *settings = &launcher->settings;

    if (!launcher_spares(launcher))
        return 0;
    if (!settings_restart(&launcher->settings) && settings->origin[SETTING_SPARES] == ORIGIN_FLAG &&
        settings->origin[SETTING_ON_FAILURE] == ORIGIN_FLAG)
        return error_set(error,
                         "--mesh-on-failure=%s never moves a rank to a spare: use restart, or "
                         "leave out --mesh-spares",
                         settings_text(settings, SETTING_ON_FAILURE));
    if (cmdline_value(launcher->original, "relative") ||
        cmdline_value(launcher->original, "het-group") || has_rank_hostlist(launcher->original))
        return error_set(error, "--mesh-spares chooses the nodes itself: leave out --relative, "
                                "--het-group, host files and --distribution=arbitrary");
    return 0;
}

int spares_check_step(struct launcher *launcher, struct error *error)
{
    return drop_if_inherited(launcher, check_step(launcher, error), error);
}

static int64_t count_hosts(const char *hostlist)
{
    json_t *names = hosts_expand(hostlist);
    size_t count = json_array_size(names);

    json_decref(names);
    return (int64_t)count;
}

/* By Slurm's precedence, also from the script's #SBATCH lines. */
static struct node_counts read_counts(const struct launcher *launcher)
{
    char *rest;
    struct node_counts counts = {
        .nodes = cmdline_number(submit_option(launcher, "nodes"), &rest),
        .tasks = cmdline_number(submit_option(launcher, "ntasks"), NULL),
        .tasks_per_node = cmdline_number(submit_option(launcher, "ntasks-per-node"), NULL),
    };

    counts.max_nodes = *rest == '-' ? cmdline_number(rest + 1, NULL) : 0;
    return counts;
}

/* The counts on srun's command line. */
static struct node_counts own_counts(const struct launcher *launcher)
{
    struct node_counts own = read_counts(launcher);

    if (!own.nodes)
        own.nodes = count_hosts(cmdline_value(launcher->original, "nodelist"));
    return own;
}

int spares_check_job(struct launcher *launcher, struct error *error)
{
    if (!launcher_spares(launcher) || launcher_has_bundles(launcher))
        return 0;

    struct node_counts given = read_counts(launcher);
    struct node_counts job = {.nodes = MAX(given.nodes, given.max_nodes)};
    struct node_counts step;

    if (!job.nodes)
        return 0;
    return drop_if_inherited(
        launcher,
        spare_sizing_step(&step, &(struct node_counts){0}, &job, launcher_spares(launcher), error),
        error);
}

/* By default Slurm fills the first node and gives each other one task, too few for a spare. */
static void spread_tasks(const struct launcher *launcher, struct cmdline *request)
{
    struct node_counts job = read_counts(launcher);

    /* These options distribute the tasks in their own ways. */
    if (submit_option(launcher, "ntasks-per-gpu") || submit_option(launcher, "distribution") ||
        submit_option(launcher, "overcommit"))
        return;
    if (!job.tasks_per_node && job.nodes && job.max_nodes <= job.nodes && job.tasks > job.nodes &&
        job.tasks % job.nodes == 0)
        cmdline_add(request, "--ntasks-per-node=%" PRId64, job.tasks / job.nodes);
}

static int enlarge_job(const struct launcher *launcher, struct cmdline *request,
                       struct error *error)
{
    struct node_counts own = own_counts(launcher);
    struct node_counts job;

    if (cmdline_value(request, "gpus"))
        return error_set(error, "--gpus does not say how many GPUs a spare needs: use "
                                "--gpus-per-node or --gpus-per-task with --mesh-spares");
    if (spare_sizing_job(&job, &own, launcher_spares(launcher), error) < 0)
        return -1;
    /* The site's spares are optional, so that the job never exceeds what the cluster can hold. */
    if (launcher->settings.origin[SETTING_SPARES] == ORIGIN_SITE)
        job.nodes -= launcher_spares(launcher);
    cmdline_remove(request, "ntasks");
    cmdline_add(request, "--nodes=%" PRId64 "-%" PRId64, job.nodes, job.max_nodes);
    if (job.tasks_per_node)
        cmdline_add(request, "--ntasks-per-node=%" PRId64, job.tasks_per_node);
    if (job.tasks_per_node && job.nodes == job.max_nodes)
        cmdline_add(request, "--ntasks=%" PRId64, job.nodes * job.tasks_per_node);
    return 0;
}

int spares_size_job(struct launcher *launcher, struct cmdline *request, struct error *error)
{
    if (!launcher_spares(launcher))
        return 0;
    if (launcher->tool == TOOL_SRUN)
        return drop_if_inherited(launcher, enlarge_job(launcher, request, error), error);
    spread_tasks(launcher, request);
    return 0;
}

static int add_nodes(const struct launcher *launcher, const struct job_status *job_status,
                     struct node_set *set)
{
    json_t *excluded = hosts_expand(cmdline_value(launcher->original, "exclude"));
    int result = 0;

    for (size_t i = 0; result == 0 && i < json_array_size(job_status->nodes); i++) {
        const char *node = json_string_value(json_array_get(job_status->nodes, i));

        if (!hosts_has(excluded, node))
            result = node_set_add(set, node, true);
    }
    json_decref(excluded);
    return result;
}

/* The command's words, and the environment without Slurm's variables. */
static void collect_arguments(const struct launcher *launcher, struct text *text)
{
    for (const char *const *word = cmdline_command(launcher->original); *word; word++)
        text_add(text, "%s ", *word);
    for (char **entry = environ; *entry; entry++) {
        if (!starts_with(*entry, "SLURM_"))
            text_add(text, "\n%s", *entry);
    }
}

/* An address or an alias is assumed to be the job's first node, which is what scripts use. */
static void find_master(const struct job_status *job_status, const char *arguments, bool own_job,
                        struct mesh_nodes *mesh)
{
    const char *first = json_string_value(json_array_get(job_status->nodes, 0));

    mesh->first = first && !own_job ? node_set_find(&mesh->set, first) : NULL;
    if (!rendezvous_find_master(&mesh->master_arg, arguments))
        return;
    mesh->master = node_set_find(&mesh->set, mesh->master_arg.value);
    if (!mesh->master)
        mesh->master = mesh->first;
}

/* The working node with the highest suspect score, or else the last; NULL if all are `required`. */
static struct node *next_spare(struct mesh_nodes *mesh, const struct suspect_list *suspects,
                               const json_t *required)
{
    struct node *worst = NULL;
    double worst_score = 0;
    int64_t now = clock_wall();

    for (size_t i = 0; i < mesh->set.count; i++) {
        struct node *node = &mesh->set.nodes[i];
        double score = suspect_list_score(suspects, node->name, now);

        score = score < SUSPECT_THRESHOLD ? 0 : score;
        if (node->working && score >= worst_score && node != mesh->master &&
            !hosts_has(required, node->name)) {
            worst = node;
            worst_score = score;
        }
    }
    if (worst)
        worst->failures = worst_score > 0; /* so a suspect is not taken for a healthy spare */
    return worst;
}

/* Until Slurm gives up on a lost node, its step's resources are denied to the job's later steps. */
static bool has_stale_step(const struct launcher *launcher, const struct suspect_list *suspects)
{
    json_t *busy = NULL;
    bool stale = false;

    for (size_t i = 0; i < suspects->count && !stale; i++) {
        const struct suspect_entry *evidence = &suspects->evidence[i];

        if (evidence->job != launcher_job_id(launcher) || evidence->reason != SUSPECT_LOST)
            continue;
        if (!busy)
            busy = allocation_busy_nodes(evidence->job, NULL);
        stale = json_object_get(busy, evidence->node);
    }
    json_decref(busy);
    return stale;
}

static int pick_spares(const struct launcher *launcher, struct mesh_nodes *mesh, int64_t count,
                       struct error *error)
{
    json_t *required = hosts_expand(cmdline_value(launcher->original, "nodelist"));
    struct suspect_list suspects = suspects_child_load(launcher);
    int64_t chosen = 0;

    for (struct node *spare; chosen < count && (spare = next_spare(mesh, &suspects, required));
         chosen++) {
        spare->working = false;
        if (spare->failures)
            launcher_print(launcher, "%s is a suspect, and stands by as a spare", spare->name);
        mesh_nodes_warn_idle(mesh, launcher, spare);
    }
    if (mesh->master &&
        suspect_list_score(&suspects, mesh->master->name, clock_wall()) >= SUSPECT_THRESHOLD)
        mesh_nodes_warn_pinned(mesh, launcher);
    mesh->stale_step = has_stale_step(launcher, &suspects);
    suspect_list_clear(&suspects);
    json_decref(required);
    if (chosen == count)
        return 0;
    for (size_t i = 0; i < mesh->set.count; i++)
        mesh->set.nodes[i].working = true;
    return error_set(error, "--nodelist leaves too few of the job's nodes for --mesh-spares: name "
                            "only the working nodes");
}

/* If the script counts the spares, its ranks would wait for ever for ranks that never start. */
static int check_counts(const struct launcher *launcher, const char *arguments,
                        const struct node_counts *own, const struct node_counts *job,
                        struct error *error)
{
    struct rendezvous_arg count;

    /* Such a step may be there to set up all the job's nodes. */
    if (is_inherited(launcher) && spare_sizing_needs_all(own, job, launcher_spares(launcher)))
        return error_set(error, "its own -N or -n leaves no room for them: without those, it takes "
                                "all the working nodes");
    if (own->nodes || own->tasks || launcher->own_job ||
        !rendezvous_find_count(&count, arguments, job->nodes, job->tasks ? job->tasks : job->nodes))
        return 0;

    const char *variable = count.of_tasks ? "SLURM_NTASKS" : "SLURM_NNODES";
    int64_t each = count.of_tasks ? MAX(1, job->tasks / job->nodes) : 1;

    return error_set(error,
                     "%s=%s counts the spares too: write $((%s - %" PRId64
                     ")) in the script, or have the ranks read %s",
                     SANITIZED(count.name, sizeof(count.name)), SANITIZED(count.value, 32),
                     variable, each * launcher_spares(launcher), variable);
}

/* A job that srun allocated has the site's spares only as far as nodes were free. If it got none,
 * reserve_spares fails later, and the step runs without spares. */
static void limit_site_spares(struct launcher *launcher, const struct node_set *set)
{
    struct node_counts own = own_counts(launcher);
    struct node_counts working;
    char number[24];

    if (!launcher->own_job || launcher->settings.origin[SETTING_SPARES] != ORIGIN_SITE ||
        launcher_has_bundles(launcher) || spare_sizing_job(&working, &own, 0, NULL) < 0)
        return;

    int64_t extra = (int64_t)set->count - working.nodes;

    snprintf(number, sizeof(number), "%" PRId64, extra);
    if (extra > 0 && extra < launcher_spares(launcher))
        settings_set(&launcher->settings, SETTING_SPARES, number, ORIGIN_SITE, NULL);
}

/* srun would ask the working nodes for all of the job's GPUs, and wait for them for ever. */
static int check_gpus(const struct launcher *launcher, const struct node_counts *own,
                      struct error *error)
{
    if (!getenv("SLURM_GPUS") || own->nodes || cmdline_value(launcher->original, "gpus"))
        return 0;
    return error_set(error, "the job's --gpus counts those of the spares too: ask for the job with "
                            "--gpus-per-node or --gpus-per-task");
}

/* How many nodes Slurm has taken from the job since its variables were set. */
static int64_t count_gone(const struct launcher *launcher, const struct job_status *job_status)
{
    if (launcher->own_job ||
        cmdline_number(getenv("SLURM_JOB_ID"), NULL) != launcher_job_id(launcher))
        return 0;
    return MAX(0, count_hosts(getenv("SLURM_JOB_NODELIST")) -
                      (int64_t)json_array_size(job_status->nodes));
}

/* With --exclude, srun takes the first of the other nodes even if they are busy. So Slurm chooses
 * the nodes of a step that needs only some of them, unless there is a suspect or a fixed master. */
static void let_slurm_choose(struct mesh_nodes *mesh)
{
    for (size_t i = 0; i < mesh->set.count; i++) {
        if (mesh->set.nodes[i].failures || mesh->master)
            return;
    }
    for (size_t i = 0; i < mesh->set.count; i++)
        mesh->set.nodes[i].working = true;
    mesh->slurm_chooses = true;
}

static void size_step(const struct launcher *launcher, const struct node_counts *own,
                      const struct node_counts *job, const struct node_counts *step,
                      struct cmdline *srun)
{
    if (!own->tasks && !own->nodes && !own->tasks_per_node && !job->tasks_per_node &&
        job->tasks % job->nodes != 0)
        launcher_print(launcher,
                       "%" PRId64 " of the job's %" PRId64 " tasks run beside the spares: to "
                       "choose their number, give srun -n, or the job -N and --ntasks-per-node",
                       step->tasks, job->tasks);
    cmdline_remove(srun, "nodes");
    cmdline_add(srun, "--nodes=%" PRId64, step->nodes);
    if (step->tasks)
        cmdline_add(srun, "--ntasks=%" PRId64, step->tasks);
}

/* Each node that is `gone` from the job has used up a spare, so the step keeps its size. */
static int reserve_spares(const struct launcher *launcher, const char *arguments, int64_t gone,
                          struct mesh_nodes *mesh, struct cmdline *srun, struct error *error)
{
    bool bundles = launcher_has_bundles(launcher);
    struct node_counts own = bundles ? (struct node_counts){0} : own_counts(launcher);
    struct node_counts step;
    struct node_counts job = {
        .nodes = (int64_t)mesh->set.count + gone,
        .tasks = cmdline_number(getenv("SLURM_NTASKS"), NULL),
        .tasks_per_node = cmdline_number(getenv("SLURM_NTASKS_PER_NODE"), NULL),
    };

    if (gone > launcher_spares(launcher))
        return error_set(error, "the job has lost more nodes than --mesh-spares=%" PRId64,
                         launcher_spares(launcher));
    if (!bundles && (check_counts(launcher, arguments, &own, &job, error) < 0 ||
                     check_gpus(launcher, &own, error) < 0))
        return -1;
    if (spare_sizing_step(&step, &own, &job, launcher_spares(launcher), error) < 0 ||
        pick_spares(launcher, mesh, launcher_spares(launcher) - gone, error) < 0)
        return -1;
    mesh->shrunk = gone > 0;
    if (bundles)
        return 0;
    size_step(launcher, &own, &job, &step, srun);
    if (step.nodes < job.nodes - launcher_spares(launcher)) {
        mesh->stale_step = false; /* small steps must still wait for each other */
        let_slurm_choose(mesh);
    }
    return 0;
}

int spares_choose(struct launcher *launcher, const struct job_status *job_status,
                  struct mesh_nodes *mesh, struct cmdline *srun, struct error *error)
{
    struct text arguments = {0};

    if (add_nodes(launcher, job_status, &mesh->set) < 0)
        return error_set(error, "out of memory");
    if (!launcher_spares(launcher))
        return 0;
    limit_site_spares(launcher, &mesh->set);
    collect_arguments(launcher, &arguments);
    find_master(job_status, text_string(&arguments), launcher->own_job, mesh);

    int result = reserve_spares(launcher, text_string(&arguments), count_gone(launcher, job_status),
                                mesh, srun, error);

    result = drop_if_inherited(launcher, result, error);
    if (!launcher_spares(launcher))
        mesh->master = NULL;
    text_clear(&arguments);
    return result;
}
