/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/launcher/binding.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "common/os/file.h"
#include "common/wire/field.h"
#include "plugin/proto/pool.h"
#include "plugin/proto/variables.h"
#include "plugin/slurm/compat.h"
#include "plugin/slurm/hosts.h"
#include "plugin/slurm/scontrol.h"

json_t *binding_layout(const struct binding *binding)
{
    json_t *layout = json_object();

    for (uint32_t rank = 0; rank < binding->ranks; rank++)
        field_add_ranks(layout, binding->bundles[rank].node, rank, rank);
    return layout;
}

static void export_roles(const struct binding *binding, struct cmdline *srun)
{
    json_t *ranks = json_object();
    json_t *nodes = json_object();
    struct text roles = {0};
    const char *role;
    json_t *value;

    for (uint32_t rank = 0; rank < binding->ranks; rank++) {
        role = binding->bundles[rank].role;
        if (!*role)
            continue;
        if (!json_object_get(nodes, role))
            json_object_set_new(nodes, role, json_object());
        json_object_set_new(json_object_get(nodes, role), binding->bundles[rank].node, json_true());
        field_add_ranks(ranks, role, rank, rank);
    }
    json_object_foreach(nodes, role, value) {
        text_add(&roles, "%s %s ", role, field_text(ranks, role));
        hosts_format(value, &roles);
        text_add(&roles, ";");
    }
    cmdline_putenv(srun, ENV_ROLES "=%s", text_string(&roles));
    text_clear(&roles);
    json_decref(ranks);
    json_decref(nodes);
}

/* Formats the ids at `indexes` in the set `available`, or the indexes if that set is "". */
static void format_ids(struct text *out, const json_t *indexes, const char *available)
{
    struct rankset ids = {0};
    struct rankset chosen = {0};

    rankset_parse(&ids, available, NULL);
    for (size_t i = 0; i < json_array_size(indexes); i++) {
        uint32_t index = (uint32_t)json_integer_value(json_array_get(indexes, i));
        uint32_t id = ids.count ? rankset_next(&ids, 0) : index;

        while (ids.count && index-- > 0 && id != RANK_NONE)
            id = rankset_next(&ids, id + 1);
        rankset_add(&chosen, id, id);
    }
    rankset_format(&chosen, out);
    rankset_clear(&ids);
    rankset_clear(&chosen);
}

static void export_devices(const struct binding *binding, struct cmdline *srun)
{
    struct text page = {0};

    for (size_t rank = 0; rank < binding->ranks; rank++) {
        const struct msg_placed_bundle *bundle = &binding->bundles[rank];

        format_ids(&page, bundle->cpus, "");
        text_add(&page, "/");
        format_ids(&page, bundle->gpus, field_text(binding->job_gpus, bundle->node));
        text_add(&page, ";");
        if (rank + 1 < binding->ranks && (rank + 1) % BINDING_PAGE_RANKS != 0)
            continue;
        cmdline_putenv(srun, ENV_BINDING "_%zu=%s", rank / BINDING_PAGE_RANKS, text_string(&page));
        text_clear(&page);
    }
}

static void remove_resource_options(const struct launcher *launcher, struct cmdline *srun)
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
        if (cmdline_value(srun, options[i]) && !launcher->own_job && launcher->attempt == 0)
            launcher_print(launcher, "--%s has no effect: each rank gets what its bundle says",
                           options[i]);
        cmdline_remove(srun, options[i]);
    }
    for (size_t i = 0; i < sizeof(variables) / sizeof(*variables); i++)
        cmdline_unsetenv(srun, variables[i]);
}

static uint32_t count_gpus(const struct binding *binding, const char *node)
{
    struct rankset devices = {0};

    rankset_parse(&devices, field_text(binding->job_gpus, node), NULL);

    uint32_t count = rankset_size(&devices);

    rankset_clear(&devices);
    return count;
}

bool binding_gpu_counts_match(uint32_t count, uint32_t other)
{
    return count == other || (count > 0 && other > 0 && COMPAT_STEP_TAKES_UNEVEN_GPUS);
}

/* The job's GPUs on rank 0's node, or 0 if the count on another rank's node does not match. */
static uint32_t count_step_gpus(const struct binding *binding)
{
    uint32_t first = count_gpus(binding, binding->bundles[0].node);

    for (size_t rank = 1; rank < binding->ranks; rank++) {
        if (!binding_gpu_counts_match(first, count_gpus(binding, binding->bundles[rank].node)))
            return 0;
    }
    return first;
}

static bool has_gpus(const struct binding *binding)
{
    for (size_t rank = 0; rank < binding->ranks; rank++) {
        if (json_array_size(binding->bundles[rank].gpus) > 0)
            return true;
    }
    return false;
}

bool binding_can_open_gpus(const struct binding *binding)
{
    return !has_gpus(binding) || count_step_gpus(binding) > 0 ||
           !scontrol_devices_are_constrained();
}

json_t *binding_mismatched_nodes(const struct binding *binding, const json_t *nodes, uint32_t count)
{
    json_t *mismatched = json_array();

    for (size_t i = 0; i < json_array_size(nodes); i++) {
        json_t *node = json_array_get(nodes, i);

        if (!binding_gpu_counts_match(count, count_gpus(binding, json_string_value(node))))
            json_array_append(mismatched, node);
    }
    return mismatched;
}

/* If the GPU counts do not match, the step requests none, and its ranks get only device numbers. */
static void request_gpus(const struct binding *binding, struct cmdline *srun)
{
    uint32_t count = has_gpus(binding) ? count_step_gpus(binding) : 0;

    if (count > 0 && COMPAT_STEP_TAKES_UNEVEN_GPUS)
        cmdline_add_words(srun, "--gres=gpu:0 --cpus-per-gpu=1");
    else if (count > 0)
        cmdline_add(srun, "--gres=gpu:%" PRIu32, count);
    else if (json_object_size(binding->job_gpus) > 0)
        cmdline_add(srun, "--gres=none");
}

/* The list can be too long for a command line, and a file in memory is never left behind. */
static int write_hostfile(const struct binding *binding, struct error *error)
{
    struct text lines = {0};
    int fd = memfd_create("hostfile", MFD_CLOEXEC);

    for (size_t rank = 0; rank < binding->ranks; rank++)
        text_add(&lines, "%s\n", binding->bundles[rank].node);
    if (fd < 0 || lines.failed || file_write_all(fd, lines.data, lines.length) < 0) {
        error_errno(error, "cannot list the ranks' nodes");
        file_close(fd);
        fd = -1;
    }
    text_clear(&lines);
    return fd;
}

int binding_apply(const struct binding *binding, const struct launcher *launcher,
                  struct cmdline *srun, struct error *error)
{
    static const char *const overridden[] = {"nodes",    "ntasks",   "ntasks-per-node", "nodelist",
                                             "nodefile", "relative", "distribution",    "exclude"};
    int hostfile = write_hostfile(binding, error);

    if (hostfile < 0)
        return -1;
    remove_resource_options(launcher, srun);
    for (size_t i = 0; i < sizeof(overridden) / sizeof(*overridden); i++)
        cmdline_remove(srun, overridden[i]);
    cmdline_add_words(srun, POOL_STEP_OPTIONS);
    request_gpus(binding, srun);
    cmdline_add(srun, "--distribution=arbitrary");
    cmdline_add(srun, "--nodelist=/proc/self/fd/%d", hostfile);
    cmdline_add(srun, "--ntasks=%zu", binding->ranks);
    export_roles(binding, srun);
    export_devices(binding, srun);
    return hostfile;
}
