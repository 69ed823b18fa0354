/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/binding.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/bundles/cpumap.h"
#include "common/os/file.h"
#include "common/os/path.h"
#include "plugin/proto/variables.h"
#include "plugin/spank/srun_argv.h"
#include "plugin/spank/step_env.h"

#define CPUS_MAX 8192
#define MASK_WORDS (CPUS_MAX / CPU_SETSIZE)

void binding_init(void)
{
    if (srun_argv_has_prefix("--multi-prog", argument_count) &&
        (srun_argv_has_prefix("--mesh-bundles", argument_count) ||
         srun_argv_has_prefix("--mesh-lease", argument_count) || getenv("SMESH_BUNDLES") ||
         getenv("SLURM_SPANK__SLURM_SPANK_OPTION_mesh_mesh_bundles"))) {
        unsetenv("SLURM_NTASKS");
        unsetenv("SLURM_NPROCS");
        unsetenv("SLURM_NTASKS_PER_NODE");
        unsetenv("SLURM_JOB_NUM_NODES");
    }
}

static int read_topology(int cpu, const char *name, int fallback)
{
    struct path path = path_format("/sys/devices/system/cpu/cpu%d/topology/%s", cpu, name);
    char *text = file_read(path.text, 4096, NULL, NULL);
    int number = text ? (int)strtol(text, NULL, 10) : fallback;

    free(text);
    return number;
}

/* Uses slurmstepd's affinity, since Slurm may already have bound this task to fewer CPUs. */
static int load_map(spank_t spank, struct cpumap *map)
{
    cpu_set_t usable[MASK_WORDS];
    const char *cores = NULL;
    uint16_t cpus = 0;

    spank_get_item(spank, S_JOB_NCPUS, &cpus);
    spank_get_item(spank, S_JOB_ALLOC_CORES, &cores);
    map->job_cpus = cpus;
    if (!cores || rankset_parse(&map->job_cores, cores, NULL) < 0 || !map->job_cores.count)
        rankset_add(&map->job_cores, 0, cpus ? cpus - 1U : 0);
    map->threads = calloc(CPUS_MAX, sizeof(*map->threads));
    if (!map->threads || sched_getaffinity(getppid(), sizeof(usable), usable) < 0)
        return -1;
    for (int cpu = 0; cpu < CPUS_MAX; cpu++) {
        if (CPU_ISSET_S(cpu, sizeof(usable), usable))
            map->threads[map->thread_count++] =
                (struct hardware_thread){read_topology(cpu, "physical_package_id", 0),
                                         read_topology(cpu, "thread_siblings_list", cpu), cpu};
    }
    cpumap_sort(map);
    return 0;
}

/* A bundle without CPUs may run on any of the job's. */
static int bind_cpus(spank_t spank, const struct rankset *cpus)
{
    cpu_set_t mask[MASK_WORDS] = {0};
    struct cpumap map = {0};
    int result = load_map(spank, &map);

    for (uint32_t i = 0; result == 0 && i < map.job_cpus; i++) {
        if (!cpus->count || rankset_has(cpus, i)) {
            int cpu = cpumap_find(&map, i);

            CPU_SET_S(cpu, sizeof(mask), mask);
        }
    }
    if (result == 0)
        result = sched_setaffinity(0, sizeof(mask), mask);
    if (result < 0)
        slurm_error("mesh: cannot bind the rank to its bundle's CPUs: %m");
    rankset_clear(&map.job_cores);
    free(map.threads);
    return result;
}

/* `names` has one vendor's name for each device in `numbers`. It may be a UUID, or under a device
 * cgroup an index from 0. */
static void add_names(struct text *out, const struct rankset *gpus, const char *numbers,
                      char *names)
{
    for (const char *name; numbers && (name = strsep(&names, ","));) {
        char *end;

        if (rankset_has(gpus, (uint32_t)strtoul(numbers, &end, 10)))
            text_add_item(out, ",", "%s", name);
        numbers = *end ? end + 1 : NULL;
    }
}

static void add_numbers(struct text *out, const struct rankset *gpus)
{
    for (uint32_t gpu = rankset_next(gpus, 0); gpu != RANK_NONE; gpu = rankset_next(gpus, gpu + 1))
        text_add_item(out, ",", "%" PRIu32, gpu);
}

/* If Slurm gave the step GPUs, a variable that it did not set stays unset. Sites choose that
 * because some runtimes apply two of these variables one after the other. */
static void bind_gpus(spank_t spank, const struct rankset *gpus)
{
    static const char *const variables[] = {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
                                            "ZE_AFFINITY_MASK", "GPU_DEVICE_ORDINAL"};
    const char *numbers = step_env_find(spank, "SLURM_STEP_GPUS");

    for (size_t i = 0; i < sizeof(variables) / sizeof(*variables); i++) {
        char *names = step_env_copy(spank, variables[i]);
        struct text own = {0};

        if (numbers)
            add_names(&own, gpus, numbers, names);
        else
            add_numbers(&own, gpus);
        if (names || !numbers)
            spank_setenv(spank, variables[i], text_string(&own), 1);
        text_clear(&own);
        free(names);
    }
}

/* Unsets all pages of ENV_BINDING. Returns the page with `rank`, for the caller to free. */
static char *take_page(spank_t spank, uint32_t rank)
{
    char *own = NULL;

    for (uint32_t page = 0;; page++) {
        char name[64];

        snprintf(name, sizeof(name), ENV_BINDING "_%" PRIu32, page);

        if (!step_env_has(spank, name))
            return own;
        if (page == rank / BINDING_PAGE_RANKS)
            own = step_env_copy(spank, name);
        spank_unsetenv(spank, name);
    }
}

static int apply_entry(spank_t spank, char *entry)
{
    const char *cpu_list = strsep(&entry, "/");
    struct rankset cpus = {0};
    struct rankset gpus = {0};
    int result = -1;

    if (!entry || rankset_parse(&cpus, cpu_list, NULL) < 0 ||
        rankset_parse(&gpus, entry, NULL) < 0) {
        slurm_error("mesh: " ENV_BINDING " is damaged: leave it to srun");
    } else {
        spank_setenv(spank, ENV_MESH_CPUS, cpu_list, 1);
        spank_unsetenv(spank, "SLURM_OVERCOMMIT");
        bind_gpus(spank, &gpus);
        result = bind_cpus(spank, &cpus);
    }
    rankset_clear(&cpus);
    rankset_clear(&gpus);
    return result;
}

int binding_apply(spank_t spank, uint32_t rank)
{
    char *page = take_page(spank, rank);
    char *rest = page;

    if (!page)
        return 0;
    for (uint32_t before = rank % BINDING_PAGE_RANKS; before > 0; before--)
        strsep(&rest, ";");

    int result = apply_entry(spank, strsep(&rest, ";"));

    free(page);
    return result;
}
