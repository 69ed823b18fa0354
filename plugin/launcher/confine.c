/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/confine.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/restart/headcount.h"
#include "common/wire/field.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/hosts.h"

/* The job's CPUs on each node, as far as the environment tells. */
static json_t *read_cpus(const struct launch *launch, const struct lineup *lineup)
{
    json_t *nodes = hosts_expand(launch->own_job ? NULL : getenv("SLURM_JOB_NODELIST"));
    json_t *cpus = json_object();

    for (size_t i = 0; launch->own_job && i < lineup->count; i++)
        json_array_append_new(nodes, json_string(lineup->members[i].name));
    for (size_t i = 0; i < json_array_size(nodes); i++)
        json_object_set_new(cpus, json_string_value(json_array_get(nodes, i)),
                            json_integer(headcount_cpus(getenv("SLURM_JOB_CPUS_PER_NODE"), i)));
    json_decref(nodes);
    return cpus;
}

/* As Slurm writes it: "4(x2),1". */
static void format_cpus(json_t *working, struct text *out)
{
    for (void *at = json_object_iter(working); at;) {
        json_int_t cpus = json_integer_value(json_object_iter_value(at));
        size_t repeats = 0;

        for (; at && json_integer_value(json_object_iter_value(at)) == cpus; repeats++)
            at = json_object_iter_next(working, at);
        text_add(out, "%" PRId64, (int64_t)cpus);
        if (repeats > 1)
            text_add(out, "(x%zu)", repeats);
        text_add(out, "%s", at ? "," : "");
    }
}

/* Programs take their master and their size from the job's variables as often as from the step's.
 */
static void hide_spares(const struct crew *crew, const json_t *cpus, struct text *variables)
{
    json_t *working = json_object();
    bool all_known = true;

    for (size_t i = 0; i < crew->lineup.count; i++) {
        const char *node = crew->lineup.members[i].name;

        if (!crew->lineup.members[i].working)
            continue;
        json_object_set_new(working, node, json_integer(field_number(cpus, node)));
        all_known = all_known && field_number(cpus, node);
    }

    bool hides = crew->shrunk || json_object_size(working) < crew->lineup.count;
    json_t *list = hides ? hosts_compress(working) : NULL;

    if (list)
        text_add(variables, "SLURM_JOB_NODELIST=%s SLURM_NODELIST=%s SLURM_JOB_NUM_NODES=%zu",
                 json_string_value(list), json_string_value(list), json_object_size(working));
    if (list && all_known) {
        text_add(variables, " SLURM_JOB_CPUS_PER_NODE=");
        format_cpus(working, variables);
    }
    json_decref(list);
    json_decref(working);
}

/* Whether a spare has left the ranks with fewer CPUs than they asked for. */
static bool lacks_cpus(const struct crew *crew, const json_t *cpus, const struct invocation *srun)
{
    const char *asked = invocation_value(srun, "cpus-per-task");
    int64_t each = MAX(1, invocation_number(asked ? asked : getenv("SLURM_CPUS_PER_TASK"), NULL));
    int64_t room = 0;
    const char *node;
    json_t *ranks;

    json_object_foreach(crew->layout, node, ranks)
        room += field_number(cpus, node) / each;
    return room > 0 && room < invocation_number(invocation_value(srun, "ntasks"), NULL) &&
           !invocation_value(srun, "overcommit") && !getenv("SLURM_OVERCOMMIT");
}

/* After a swap, that is also any working node which the last attempt did not use. */
static void exclude_others(const struct crew *crew, struct invocation *srun)
{
    json_t *others = json_object();

    for (size_t i = 0; i < crew->lineup.count; i++) {
        const struct member *member = &crew->lineup.members[i];

        if (crew->changed ? !json_object_get(crew->layout, member->name) : !member->working)
            json_object_set_new(others, member->name, json_true());
    }
    if (json_object_size(others) > 0 && invocation_value(srun, "exclude"))
        hosts_add(others, invocation_value(srun, "exclude"));

    json_t *list = json_object_size(others) > 0 ? hosts_compress(others) : NULL;

    if (list)
        invocation_add(srun, "--exclude=%s", json_string_value(list));
    if (crew->changed)
        invocation_drop(srun, "nodelist");
    json_decref(list);
    json_decref(others);
}

void confine_attempt(const struct launch *launch, const struct crew *crew, struct invocation *srun)
{
    json_t *cpus = read_cpus(launch, &crew->lineup);
    struct text variables = {0};

    hide_spares(crew, cpus, &variables);
    if (!launch_has_bundles(launch))
        exclude_others(crew, srun);
    if (!launch_has_bundles(launch) && crew->changed && lacks_cpus(crew, cpus, srun)) {
        launch_say(launch, "the ranks share CPUs, since the spare has fewer than the node that it "
                           "replaces: give the job --ntasks-per-node");
        invocation_add(srun, "--overcommit");
        text_add(&variables, " SLURM_OVERCOMMIT");
    }
    invocation_setenv(srun, ENV_RANK_VARIABLES, variables.length ? text_string(&variables) : NULL);
    text_clear(&variables);
    json_decref(cpus);
}
