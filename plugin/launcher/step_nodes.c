/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/step_nodes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/restart/spare_sizing.h"
#include "common/wire/field.h"
#include "plugin/launcher/bundles.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/hosts.h"

/* {NODE: CPUS} of the job, with 0 where the environment does not say. */
static json_t *read_cpus(const struct launcher *launcher, const struct node_set *set)
{
    json_t *nodes = hosts_expand(launcher->own_job ? NULL : getenv("SLURM_JOB_NODELIST"));
    json_t *cpus = json_object();

    for (size_t i = 0; launcher->own_job && i < set->count; i++)
        json_array_append_new(nodes, json_string(set->nodes[i].name));
    for (size_t i = 0; i < json_array_size(nodes); i++)
        json_object_set_new(cpus, json_string_value(json_array_get(nodes, i)),
                            json_integer(spare_sizing_cpus(getenv("SLURM_JOB_CPUS_PER_NODE"), i)));
    json_decref(nodes);
    return cpus;
}

/* In Slurm's format: "4(x2),1". */
static void add_cpus_variable(json_t *working, struct text *out)
{
    const char *before = " SLURM_JOB_CPUS_PER_NODE=";

    for (void *at = json_object_iter(working); at; before = ",") {
        json_int_t cpus = json_integer_value(json_object_iter_value(at));
        size_t repeats = 0;

        for (; at && json_integer_value(json_object_iter_value(at)) == cpus; repeats++)
            at = json_object_iter_next(working, at);
        text_add(out, "%s%" PRId64, before, (int64_t)cpus);
        if (repeats > 1)
            text_add(out, "(x%zu)", repeats);
    }
}

/* Many programs read their master and size from the job's variables, and not the step's. */
static void hide_spares(const struct mesh_nodes *mesh, const json_t *cpus, struct text *variables)
{
    json_t *working = json_object();
    struct text list = {0};
    bool all_known = true;

    for (size_t i = 0; i < mesh->set.count; i++) {
        const char *node = mesh->set.nodes[i].name;

        if (!mesh->set.nodes[i].working)
            continue;
        json_object_set_new(working, node, json_integer(field_number(cpus, node)));
        all_known = all_known && field_number(cpus, node);
    }
    if (mesh->shrunk || json_object_size(working) < mesh->set.count)
        hosts_format(working, &list);
    if (list.length)
        text_add(variables, "SLURM_JOB_NODELIST=%s SLURM_NODELIST=%s SLURM_JOB_NUM_NODES=%zu",
                 list.data, list.data, json_object_size(working));
    if (list.length && all_known)
        add_cpus_variable(working, variables);
    text_clear(&list);
    json_decref(working);
}

/* Whether a spare has left the ranks with fewer CPUs than they asked for. */
static bool lacks_cpus(const struct mesh_nodes *mesh, const json_t *cpus,
                       const struct cmdline *srun)
{
    const char *asked = cmdline_value_or_env(srun, "cpus-per-task", "SLURM_CPUS_PER_TASK");
    int64_t per_task = MAX(1, cmdline_number(asked, NULL));
    int64_t capacity = 0;
    const char *node;
    json_t *ranks;

    json_object_foreach(mesh->layout, node, ranks)
        capacity += field_number(cpus, node) / per_task;
    return capacity > 0 && capacity < cmdline_number(cmdline_value(srun, "ntasks"), NULL) &&
           !cmdline_value_or_env(srun, "overcommit", "SLURM_OVERCOMMIT");
}

/* Excludes the spares; after a replacement, also the nodes that the last attempt did not use. */
static void exclude_others(const struct mesh_nodes *mesh, struct cmdline *srun)
{
    json_t *others = json_object();
    struct text list = {0};

    for (size_t i = 0; i < mesh->set.count; i++) {
        const struct node *node = &mesh->set.nodes[i];

        if (mesh->replaced ? !json_object_get(mesh->layout, node->name) : !node->working)
            json_object_set_new(others, node->name, json_true());
    }
    if (json_object_size(others) > 0) {
        if (cmdline_value(srun, "exclude"))
            hosts_add(others, cmdline_value(srun, "exclude"));
        hosts_format(others, &list);
        cmdline_add(srun, "--exclude=%s", text_string(&list));
    }
    if (mesh->replaced)
        cmdline_remove(srun, "nodelist");
    text_clear(&list);
    json_decref(others);
}

static void restrict_to_working_nodes(const struct launcher *launcher,
                                      const struct mesh_nodes *mesh, struct cmdline *srun)
{
    json_t *cpus = read_cpus(launcher, &mesh->set);
    struct text variables = {0};

    hide_spares(mesh, cpus, &variables);
    if (!launcher_has_bundles(launcher))
        exclude_others(mesh, srun);
    if (!launcher_has_bundles(launcher) && mesh->replaced && lacks_cpus(mesh, cpus, srun)) {
        launcher_print(launcher,
                       "the ranks share CPUs, since the spare has fewer than the node that it "
                       "replaces: give the job --ntasks-per-node");
        cmdline_add(srun, "--overcommit");
        text_add(&variables, " SLURM_OVERCOMMIT");
    }
    if (variables.length)
        cmdline_putenv(srun, ENV_RANK_VARIABLES "=%s", text_string(&variables));
    else
        cmdline_unsetenv(srun, ENV_RANK_VARIABLES);
    text_clear(&variables);
    json_decref(cpus);
}

static int place_bundles(struct mesh_nodes *mesh, struct launcher *launcher, struct cmdline *srun,
                         struct error *error)
{
    json_t *spares = json_array();

    for (size_t i = 0; i < mesh->set.count; i++) {
        if (!mesh->set.nodes[i].working)
            json_array_append_new(spares, json_string(mesh->set.nodes[i].name));
    }
    json_decref(mesh->layout);
    mesh->layout = NULL;

    int hostfile = bundles_place(launcher, spares, srun, &mesh->layout, error);

    json_decref(spares);
    return hostfile;
}

/* Slurm counts the old step until it gives up on the lost node. --overlap shares that step's CPUs
 * and GPUs, but not memory that is counted per CPU. */
static void overlap_stale_step(const struct launcher *launcher, struct cmdline *srun)
{
    bool by_cpu = cmdline_value(srun, "mem-per-cpu");

    if (cmdline_value(srun, "exclusive"))
        cmdline_add(srun, "--exact");
    cmdline_remove(srun, "exclusive");
    cmdline_add(srun, "--overlap");
    if (!by_cpu && (cmdline_value_or_env(srun, "mem", "SLURM_MEM_PER_NODE") ||
                    cmdline_value_or_env(srun, "mem-per-gpu", "SLURM_MEM_PER_GPU")))
        return;
    if (by_cpu && !launcher->own_job)
        launcher_print(launcher,
                       "--mem-per-cpu cannot be had beside the lost node's step, so the ranks "
                       "may use all of the job's memory");
    cmdline_remove(srun, "mem-per-cpu");
    cmdline_add(srun, "--mem=0");
    /* Block is the default, but under --mem=0 Slurm would not set SLURM_DISTRIBUTION. */
    if (!cmdline_value_or_env(srun, "distribution", "SLURM_DISTRIBUTION") &&
        !cmdline_value_or_env(srun, "nodefile", "SLURM_HOSTFILE"))
        cmdline_add(srun, "--distribution=block");
}

int step_nodes_apply(struct mesh_nodes *mesh, struct launcher *launcher, struct cmdline *srun,
                     struct error *error)
{
    if (!mesh->slurm_chooses || mesh->replaced)
        restrict_to_working_nodes(launcher, mesh, srun);
    if (launcher_has_bundles(launcher))
        return place_bundles(mesh, launcher, srun, error);
    if (mesh->stale_step)
        overlap_stale_step(launcher, srun);
    return 0;
}
