/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Fuzzes what the launcher reads to size a job. The first line is a command line whose last word is
 * the script or program. The rest is the content of every file that it names. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/text/hostnames.h"
#include "plugin/launcher/bundles.h"
#include "plugin/launcher/implicit_options.h"
#include "plugin/launcher/job_sizing.h"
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

/* libslurm's own host list parser is not under test. */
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

void __wrap_hosts_format(const json_t *nodes, struct text *out)
{
    if (json_object_size(nodes) > 0)
        text_add(out, "%s", json_object_iter_key(json_object_iter((json_t *)nodes)));
}

struct scheduler_features __wrap_scheduler_features_load(void)
{
    return (struct scheduler_features){.bundles = has_scheduler};
}

/* So that a job in an unknown partition is sized on assumed nodes. */
bool __wrap_conf_nodes_are_private(void)
{
    return true;
}

bool __wrap_scontrol_devices_are_constrained(void)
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

static void make_job(struct launcher *launcher)
{
    struct cmdline *job = cmdline_copy(launcher->original);
    struct error error = {""};

    assert(job_sizing_apply(launcher, job, &error) == 0 || *error.text);
    bundles_clear(&launcher->bundles);
    settings_unset(&launcher->settings, SETTING_BUNDLES);
    if (spares_check_step(launcher, &error) == 0 && spares_check_job(launcher, &error) == 0)
        spares_size_job(launcher, job, &error);
    cmdline_destroy(job);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    char *rest = text;
    char *line = strsep(&rest, "\n");
    char *argv[WORDS_MAX + 1] = {strsep(&line, " ")};
    struct launcher launcher = {.tool = strcmp(*argv, "sbatch") == 0 ? TOOL_SBATCH : TOOL_SRUN};
    int argc = 1;

    while (line && argc < WORDS_MAX)
        argv[argc++] = strsep(&line, " ");
    file = rest ? rest : "";
    has_scheduler = size & 1;
    settings_set(&launcher.settings, SETTING_BUNDLES, BUNDLES, ORIGIN_FLAG, NULL);
    settings_set(&launcher.settings, SETTING_SPARES, size & 2 ? "1" : "0", ORIGIN_FLAG, NULL);

    struct cmdline *original = cmdline_parse(launcher.tool, *argv, argv, argc > 1 ? argc - 1 : 1);

    implicit_options_inline_hostfile(original, "exclude");
    implicit_options_inline_hostfile(original, "nodelist");
    launcher.original = original;
    launcher.directives = implicit_options_read_script(&launcher);
    make_job(&launcher);
    cmdline_destroy(launcher.directives);
    cmdline_destroy(original);
    settings_clear(&launcher.settings);
    free(text);
    return 0;
}
