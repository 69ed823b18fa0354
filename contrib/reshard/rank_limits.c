/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "contrib/reshard/rank_limits.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/os/cgroup.h"
#include "common/os/file.h"
#include "common/text/units.h"

#define MIB (UINT64_C(1) << 20)
#define UNLIMITED UINT64_MAX
#define KERNEL_FILE_MAX 65536

#define PROGRAM_COST (12 * MIB) /* code, libraries and stacks */
#define THREAD_COST (12 * MIB)  /* buffers, and a codec with a window of 8M */
#define SORTING_MIN (2 * MIB)
#define SORTING_MAX (1024 * MIB)  /* longer runs are no faster */
#define DIRECTORY_MAX (256 * MIB) /* the directory of a zip with a million files */
#define MEMORY_MIN (32 * MIB)

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t read_limit(const char *text, uint64_t unit)
{
    long long number = text ? strtoll(text, NULL, 10) : 0;

    return number > 0 && (uint64_t)number < UNLIMITED / unit ? (uint64_t)number * unit : UNLIMITED;
}

/* The number after `label` in a file of /proc or /sys. */
static uint64_t file_limit(const char *path, const char *label, uint64_t unit)
{
    char *text = file_read(path, KERNEL_FILE_MAX, NULL, NULL);
    const char *found = text ? strstr(text, label) : NULL;
    uint64_t limit = read_limit(found ? found + strlen(label) : NULL, unit);

    free(text);
    return limit;
}

/* The lowest memory limit of our cgroup and its ancestors. */
static uint64_t cgroup_limit(void)
{
    uint64_t limit = UNLIMITED;
    struct cgroup cgroup;

    if (!cgroup_of(getpid(), "memory", &cgroup))
        return limit;

    const char *file = cgroup.version == 1 ? "memory.limit_in_bytes" : "memory.max";

    for (char *end = strchr(cgroup.name, '\0'); end; end = strrchr(cgroup.name, '/')) {
        *end = '\0';
        limit = least(limit, file_limit(cgroup_file(&cgroup, file).text, "", 1));
    }
    return limit;
}

static uint64_t process_limit(int resource)
{
    struct rlimit limit;

    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : UNLIMITED;
}

static uint64_t ranks_on_node(void)
{
    const char *ranks = getenv("SLURM_GTIDS");
    uint64_t count = 1;

    for (; ranks && *ranks; ranks++)
        count += *ranks == ',';
    return count;
}

static uint64_t find_cpus(void)
{
    uint64_t cpus = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
        cpus = (uint64_t)CPU_COUNT(&allowed);
    cpus = least(cpus, read_limit(getenv("SLURM_CPUS_PER_TASK"), 1));
    cpus = least(cpus, read_limit(getenv("SLURM_CPUS_ON_NODE"), 1) / ranks_on_node());
    return cpus > 0 ? cpus : 1;
}

static uint64_t find_memory(void)
{
    uint64_t per_cpu = read_limit(getenv("SLURM_MEM_PER_CPU"), MIB);
    uint64_t node = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);

    node = least(node, file_limit("/proc/meminfo", "MemAvailable:", 1024));
    node = least(node, cgroup_limit());
    node = least(node, read_limit(getenv("SLURM_MEM_PER_NODE"), MIB));
    node = least(node, read_limit(getenv("SLURM_CPUS_ON_NODE"), per_cpu));

    /* Halve the rlimits, since much of an address space is reserved and never used. */
    return least(node / ranks_on_node(),
                 least(process_limit(RLIMIT_AS), process_limit(RLIMIT_DATA)) / 2);
}

int rank_limits_find(struct rank_limits *limits, const struct spec *spec, struct error *error)
{
    *limits = (struct rank_limits){
        .memory = spec->memory ? spec->memory : (uint64_t)(spec->memory_share * find_memory()),
        .cpus = (unsigned)(spec->threads ? spec->threads : find_cpus()),
    };
    if (limits->memory < MEMORY_MIN)
        return error_set(error, "--memory leaves a rank %s, and it needs %s: give it more",
                         size_format(limits->memory).text, size_format(MEMORY_MIN).text);
    return 0;
}

uint64_t rank_limits_table_room(const struct rank_limits *limits)
{
    uint64_t used = PROGRAM_COST + THREAD_COST + 2 * SORTING_MIN + limits->tables;

    return limits->memory > used ? limits->memory - used : 0;
}

struct thread_limits rank_limits_divide(const struct rank_limits *limits, uint64_t items,
                                        uint64_t zip_size)
{
    uint64_t room = rank_limits_table_room(limits) + THREAD_COST + 2 * SORTING_MIN;
    uint64_t cost = THREAD_COST + least(zip_size / 4, DIRECTORY_MAX);
    uint64_t threads = least(least(limits->cpus, items), room / (cost + SORTING_MIN));

    if (threads == 0)
        return (struct thread_limits){1, SORTING_MIN};
    return (struct thread_limits){(unsigned)threads,
                                  (size_t)least(room / threads - cost, SORTING_MAX)};
}
