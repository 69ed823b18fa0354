/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The pool, and not Slurm, keeps steps on bundles apart. So each asks Slurm for all that the job
 * has on its nodes, overlapping, which never waits; plugin/spank/binding.c does the rest. */
#include "plugin/launcher/seating.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/wire/field.h"
#include "plugin/proto/pool.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/compat.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/usage.h"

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

static void ask_for_all(struct invocation *srun)
{
    char options[] = POOL_STEP_OPTIONS;

    for (char *rest = options, *option; (option = strsep(&rest, " "));)
        invocation_add(srun, "%s", option);
}

static uint32_t count_gpus(const json_t *job_gpus, const char *node)
{
    struct rankset devices = {0};

    rankset_parse(&devices, field_text(job_gpus, node), NULL);

    uint32_t count = rankset_size(&devices);

    rankset_clear(&devices);
    return count;
}

bool seating_gpus_go_together(uint32_t count, uint32_t other)
{
    return count == other || (count > 0 && other > 0 && COMPAT_STEP_TAKES_UNEVEN_GPUS);
}

/* The job's GPUs on the first seat's node, or 0 if Slurm cannot give one step all the job's GPUs on
 * each of the seats' nodes. */
static uint32_t count_step_gpus(const json_t *placement, size_t ranks, const json_t *job_gpus)
{
    uint32_t first = count_gpus(job_gpus, field_text(json_array_get(placement, 0), "node"));

    for (size_t rank = 1; rank < ranks; rank++) {
        const char *node = field_text(json_array_get(placement, rank), "node");

        if (!seating_gpus_go_together(first, count_gpus(job_gpus, node)))
            return 0;
    }
    return first;
}

static bool has_gpus(const json_t *placement, size_t ranks)
{
    for (size_t rank = 0; rank < ranks; rank++) {
        if (field_at(json_array_get(placement, rank), "gpus", 0))
            return true;
    }
    return false;
}

bool seating_opens_gpus(const json_t *placement, size_t ranks, const json_t *job_gpus)
{
    return !has_gpus(placement, ranks) || count_step_gpus(placement, ranks, job_gpus) > 0 ||
           !usage_devices_are_constrained();
}

json_t *seating_nodes_unlike(const json_t *nodes, const json_t *job_gpus, uint32_t count)
{
    json_t *unlike = json_array();

    for (size_t i = 0; i < json_array_size(nodes); i++) {
        json_t *node = json_array_get(nodes, i);

        if (!seating_gpus_go_together(count, count_gpus(job_gpus, json_string_value(node))))
            json_array_append(unlike, node);
    }
    return unlike;
}

/* Where Slurm cannot give the step its job's GPUs, it has none in Slurm's eyes, and its ranks only
 * their numbers. */
static void ask_for_gpus(const json_t *placement, size_t ranks, const json_t *job_gpus,
                         struct invocation *srun)
{
    uint32_t count = has_gpus(placement, ranks) ? count_step_gpus(placement, ranks, job_gpus) : 0;

    if (count > 0 && COMPAT_STEP_TAKES_UNEVEN_GPUS) {
        invocation_add(srun, "--gres=gpu:0");
        invocation_add(srun, "--cpus-per-gpu=1");
    } else if (count > 0) {
        invocation_add(srun, "--gres=gpu:%" PRIu32, count);
    } else if (json_object_size(job_gpus) > 0) {
        invocation_add(srun, "--gres=none");
    }
}

json_t *seating_arrange(const struct launch *launch, const json_t *placement, size_t ranks,
                        const json_t *job_gpus, struct invocation *srun)
{
    json_t *layout = json_object();

    for (uint32_t rank = 0; rank < ranks; rank++)
        add_rank(layout, field_text(json_array_get(placement, rank), "node"), rank);
    drop_amounts(launch, srun);
    ask_for_all(srun);
    ask_for_gpus(placement, ranks, job_gpus, srun);
    tell_roles(placement, ranks, srun);
    tell_seats(placement, ranks, job_gpus, srun);
    return layout;
}
