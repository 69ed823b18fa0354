/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the launcher reads to make a job. The first line is a command line whose last word is the
 * script or program. The rest is every file that it names: the script, and lists of hosts. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/hostnames.h"
#include "plugin/launcher/bundles.h"
#include "plugin/launcher/hostfile.h"
#include "plugin/launcher/spares.h"
#include "plugin/slurm/query.h"
#include "plugin/slurm/scheduler_features.h"

#define WORDS_MAX 32
#define BUNDLES "2:cpu=2:mem=1G:gpu=1+3:cpu=1"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *file;
static bool has_scheduler;

char *__wrap_file_read(const char *path, size_t limit, size_t *length, struct error *error)
{
    return strdup(file);
}

char *__wrap_file_read_text(const char *path, size_t limit, struct error *error)
{
    return strdup(file);
}

static void append_name(const char *name, void *names)
{
    json_array_append_new(names, json_string(name));
}

/* libslurm's own reader of host lists is not ours to test. */
json_t *__wrap_hosts_expand(const char *hostlist)
{
    json_t *names = json_array();

    hostnames_visit(hostlist ? hostlist : "", append_name, names);
    return names;
}

static void add_name(const char *name, void *nodes)
{
    json_object_set_new(nodes, name, json_true());
}

void __wrap_hosts_add(json_t *nodes, const char *hostlist)
{
    assert(!strpbrk(hostlist, "#*\n"));
    hostnames_visit(hostlist, add_name, nodes);
}

json_t *__wrap_hosts_compress(const json_t *nodes)
{
    return json_string(json_object_iter_key(json_object_iter((json_t *)nodes)));
}

struct scheduler_features __wrap_scheduler_features_load(void)
{
    return (struct scheduler_features){.bundles = has_scheduler};
}

/* So that a partition that the catalog lacks is sized without it. */
bool __wrap_usage_nodes_are_private(void)
{
    return true;
}

bool __wrap_usage_devices_are_constrained(void)
{
    return true;
}

partition_info_msg_t *__wrap_query_partitions(struct error *error)
{
    static partition_info_t partition = {.name = "main",
                                         .nodes = "n[1-4]",
                                         .flags = PART_FLAG_DEFAULT,
                                         .max_nodes = INFINITE,
                                         .def_mem_per_cpu = MEM_PER_CPU | 100};
    static partition_info_msg_t info = {.record_count = 1, .partition_array = &partition};

    return &info;
}

node_info_msg_t *__wrap_query_nodes(struct error *error)
{
    static node_info_t nodes[] = {
        {.name = "n1", .cpus_efctv = 4, .real_memory = 4000, .gres = "gpu:2", .features = "a,b"},
        {.name = "n2", .cpus_efctv = 4, .real_memory = 4000, .gres = "gpu:2", .features = "a"},
        {.name = "n3", .cpus_efctv = 2, .real_memory = 2000, .gres = "gpu:1", .features = "b"},
        {.name = "n4", .cpus_efctv = 8, .real_memory = 500},
    };
    static node_info_msg_t info = {.record_count = 4, .node_array = nodes};

    return &info;
}

void __wrap_slurm_free_partition_info_msg(partition_info_msg_t *info)
{
}

void __wrap_slurm_free_node_info_msg(node_info_msg_t *info)
{
}

static void make_job(struct launch *launch)
{
    struct invocation *job = invocation_copy(launch->typed);
    struct error error = {""};

    assert(bundles_request(launch, job, &error) == 0 || *error.text);
    bundles_release(launch);
    settings_unset(&launch->settings, SETTING_BUNDLES);
    if (spares_check(launch, &error) == 0 && spares_check_job(launch, &error) == 0)
        spares_request(launch, job, &error);
    invocation_destroy(job);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    char *rest = text;
    char *line = strsep(&rest, "\n");
    char *argv[WORDS_MAX + 1] = {strsep(&line, " ")};
    struct launch launch = {.tool = strcmp(*argv, "sbatch") == 0 ? TOOL_SBATCH : TOOL_SRUN};
    int argc = 1;

    while (line && argc < WORDS_MAX)
        argv[argc++] = strsep(&line, " ");
    file = rest ? rest : "";
    has_scheduler = size & 1;
    settings_set(&launch.settings, SETTING_BUNDLES, BUNDLES, ORIGIN_FLAG, NULL);
    settings_set(&launch.settings, SETTING_SPARES, size & 2 ? "1" : "0", ORIGIN_FLAG, NULL);

    struct invocation *typed = invocation_parse(launch.tool, *argv, argv, argc > 1 ? argc - 1 : 1);

    hostfile_inline(typed, "exclude");
    hostfile_inline(typed, "nodelist");
    launch.typed = typed;
    make_job(&launch);
    invocation_destroy(typed);
    settings_clear(&launch.settings);
    free(text);
    return 0;
}
