/* SPDX-License-Identifier: MIT */
#include "common/bundles/cpumap.h"

#include <stdlib.h>
#include <sys/param.h>

static int compare(const void *left, const void *right)
{
    const struct hardware_thread *a = left;
    const struct hardware_thread *b = right;

    if (a->package != b->package)
        return a->package - b->package;
    return a->core != b->core ? a->core - b->core : a->cpu - b->cpu;
}

void cpumap_sort(struct cpumap *map)
{
    qsort(map->threads, map->thread_count, sizeof(*map->threads), compare);
}

/* The index of the first thread of the core after the one at `start`. */
static size_t next_core(const struct cpumap *map, size_t start)
{
    size_t end = start + 1;

    while (end < map->thread_count && map->threads[end].core == map->threads[start].core)
        end++;
    return end;
}

static uint32_t nth_core(const struct rankset *set, uint32_t n)
{
    uint32_t core = rankset_next(set, 0);

    while (n-- > 0)
        core = rankset_next(set, core + 1);
    return core;
}

int cpumap_find(const struct cpumap *map, uint32_t index)
{
    uint32_t job_cores = MAX(rankset_size(&map->job_cores), 1);
    uint32_t per_core = MAX(map->job_cpus / job_cores, 1);
    uint32_t core = index / per_core % job_cores;
    uint32_t cores = 1;
    size_t start = 0;

    for (size_t i = next_core(map, 0); i < map->thread_count; i = next_core(map, i))
        cores++;
    /* If no other cores are visible, a cgroup has already limited the step to the job's cores. */
    if (cores > job_cores)
        core = nth_core(&map->job_cores, core);
    for (uint32_t skipped = 0; skipped < core % cores; skipped++)
        start = next_core(map, start);

    /* If a node is configured without ThreadsPerCore, Slurm counts each thread as a core. */
    size_t thread = (core / cores + index % per_core) % (next_core(map, start) - start);

    return map->threads[start + thread].cpu;
}
