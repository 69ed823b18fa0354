/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The pool, and not Slurm, keeps steps on bundles apart. So each asks Slurm for all that the job
 * has on its nodes, overlapping, which never waits; plugin/spank/binding.c does the rest. */
#include "plugin/launcher/seating.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/wire/field.h"
#include "plugin/slurm/allocation.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/version.h"
#include "plugin/spank/binding.h"
#include "plugin/spank/roles.h"
#include "plugin/spank/ticket.h"

/* Adds a rank, above all that it has, to the set that `sets` holds as text under `key`. */
static void add_rank(json_t *sets, const char *key, uint32_t rank)
{
    struct rankset ranks = {0};

    rankset_parse(&ranks, field_text(sets, key), NULL);
    rankset_add(&ranks, rank, rank);
    json_object_set_new(sets, key, field_from_ranks(&ranks));
    rankset_clear(&ranks);
}

static void tell_roles(const json_t *placement, size_t ranks, struct invocation *srun)
{
    json_t *members = json_object();
    json_t *nodes = json_object();
    struct text roles = {0};
    const char *role;
    json_t *value;

    for (uint32_t rank = 0; rank < ranks; rank++) {
        const json_t *seat = json_array_get(placement, rank);

        role = field_text(seat, "role");
        if (!*role)
            continue;
        if (!json_object_get(nodes, role))
            json_object_set_new(nodes, role, json_object());
        json_object_set_new(json_object_get(nodes, role), field_text(seat, "node"), json_true());
        add_rank(members, role, rank);
    }
    json_object_foreach(nodes, role, value) {
        json_t *hosts = hosts_compress(value);

        text_add(&roles, "%s %s %s;", role, field_text(members, role), json_string_value(hosts));
        json_decref(hosts);
    }
    invocation_setenv(srun, ENV_ROLES, text_string(&roles));
    text_clear(&roles);
    json_decref(members);
    json_decref(nodes);
}

/* Adds the members of `among` that have the given indexes; without it, the indexes themselves. */
static void add_set(struct text *out, const json_t *indexes, const char *among)
{
    struct rankset members = {0};
    struct rankset chosen = {0};

    rankset_parse(&members, among, NULL);
    for (size_t i = 0; i < json_array_size(indexes); i++) {
        uint32_t index = (uint32_t)json_integer_value(json_array_get(indexes, i));
        uint32_t member = members.count ? rankset_next(&members, 0) : index;

        while (members.count && index-- > 0 && member != RANK_NONE)
            member = rankset_next(&members, member + 1);
        rankset_add(&chosen, member, member);
    }
    rankset_format(&chosen, out);
    rankset_clear(&members);
    rankset_clear(&chosen);
}

static void tell_seats(const json_t *placement, size_t ranks, const json_t *job_gpus,
                       struct invocation *srun)
{
    struct text page = {0};

    for (size_t rank = 0; rank < ranks; rank++) {
        const json_t *seat = json_array_get(placement, rank);
        char name[64];

        add_set(&page, json_object_get(seat, "cpus"), "");
        text_add(&page, "/");
        add_set(&page, json_object_get(seat, "gpus"),
                field_text(job_gpus, field_text(seat, "node")));
        text_add(&page, ";");
        if (rank + 1 < ranks && (rank + 1) % BINDING_PAGE_RANKS != 0)
            continue;
        snprintf(name, sizeof(name), ENV_BINDING "_%zu", rank / BINDING_PAGE_RANKS);
        invocation_setenv(srun, name, text_string(&page));
        text_clear(&page);
    }
}

static void drop_amounts(const struct launch *launch, struct invocation *srun)
{
    static const char *const options[] = {
        "cpu-bind",    "cpus-per-gpu",  "cpus-per-task",   "exact",         "exclusive", "gpu-bind",
        "gpus",        "gpus-per-node", "gpus-per-socket", "gpus-per-task", "gres",      "mem",
        "mem-per-cpu", "mem-per-gpu",   "mincpus",         "ntasks-per-gpu"};
    static const char *const variables[] = {"SLURM_CPUS_PER_GPU",
                                            "SLURM_CPUS_PER_TASK",
                                            "SLURM_EXACT",
                                            "SLURM_EXCLUSIVE",
                                            "SLURM_GPUS",
                                            "SLURM_GPUS_PER_NODE",
                                            "SLURM_GPUS_PER_SOCKET",
                                            "SLURM_GPUS_PER_TASK",
                                            "SLURM_GPU_BIND",
                                            "SLURM_GRES",
                                            "SLURM_MEM_PER_CPU",
                                            "SLURM_MEM_PER_GPU",
                                            "SLURM_MEM_PER_NODE",
                                            "SLURM_NTASKS_PER_GPU",
                                            "SLURM_NTASKS_PER_NODE",
                                            "SLURM_TRES_BIND",
                                            "SLURM_TRES_PER_TASK",
                                            "SRUN_CPUS_PER_TASK"};

    for (size_t i = 0; i < sizeof(options) / sizeof(*options); i++) {
        if (invocation_value(srun, options[i]) && !launch->own_job && launch->attempt == 0)
            launch_say(launch, "--%s has no effect: each rank gets what its bundle says",
                       options[i]);
        invocation_drop(srun, options[i]);
    }
    for (size_t i = 0; i < sizeof(variables) / sizeof(*variables); i++)
        invocation_setenv(srun, variables[i], NULL);
}

/* Slurm can give a step all of its job's GPUs where the nodes have as many each, and some releases
 * where each has any. Otherwise the step has none in Slurm's eyes, and its ranks only their
 * numbers.
 */
static void ask_for_gpus(const json_t *layout, const json_t *job_gpus, bool wanted,
                         struct invocation *srun)
{
    struct rankset devices = {0};
    uint32_t least = UINT32_MAX;
    uint32_t most = 0;
    const char *node;
    json_t *value;

    json_object_foreach((json_t *)layout, node, value) {
        rankset_parse(&devices, field_text(job_gpus, node), NULL);
        least = MIN(least, rankset_size(&devices));
        most = MAX(most, rankset_size(&devices));
    }
    rankset_clear(&devices);
    if (wanted && least > 0 && VERSION_STEP_TAKES_UNEVEN_GPUS) {
        invocation_add(srun, "--gres=gpu:0");
        invocation_add(srun, "--cpus-per-gpu=1");
    } else if (wanted && least == most) {
        invocation_add(srun, "--gres=gpu:%" PRIu32, most);
    } else if (json_object_size(job_gpus) > 0) {
        invocation_add(srun, "--gres=none");
    }
}

json_t *seating_arrange(const struct launch *launch, const json_t *placement, size_t ranks,
                        struct invocation *srun, struct error *error)
{
    json_t *job_gpus = allocation_gpus(launch_job_id(launch), error);
    json_t *layout = job_gpus ? json_object() : NULL;
    bool has_gpus = false;

    for (uint32_t rank = 0; layout && rank < ranks; rank++) {
        const json_t *seat = json_array_get(placement, rank);

        add_rank(layout, field_text(seat, "node"), rank);
        has_gpus = has_gpus || field_at(seat, "gpus", 0);
    }
    if (layout) {
        drop_amounts(launch, srun);
        invocation_add(srun, "--overlap");
        invocation_add(srun, "--overcommit");
        invocation_add(srun, "--whole");
        invocation_add(srun, "--mem=0");
        ask_for_gpus(layout, job_gpus, has_gpus, srun);
        tell_roles(placement, ranks, srun);
        tell_seats(placement, ranks, job_gpus, srun);
    }
    json_decref(job_gpus);
    return layout;
}
