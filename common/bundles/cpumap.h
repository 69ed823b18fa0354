/* SPDX-License-Identifier: MIT */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/status/rankset.h"

/* Finds the kernel's number for "CPU i of the job on this node". Slurm numbers cores socket by
 * socket, and the kernel may interleave sockets and threads in any way. */

struct hardware_thread {
    int package;
    int core; /* the same for the threads of one core, and only for them */
    int cpu;  /* the kernel's number */
};

struct cpumap {
    struct hardware_thread *threads; /* those that the step may run on; at least one */
    size_t thread_count;
    struct rankset job_cores; /* by Slurm's numbers; at least one */
    uint32_t job_cpus;
};

/* Call this once the fields are filled in. */
void cpumap_sort(struct cpumap *map);

/* Different indexes give different CPUs, unless slurm.conf claims more CPUs than the node has. */
int cpumap_find(const struct cpumap *map, uint32_t index);
