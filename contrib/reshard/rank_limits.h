/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How much memory and how many CPUs one rank may use, and how its threads divide them. */
#pragma once

#include "contrib/reshard/spec.h"

struct rank_limits {
    uint64_t memory;
    unsigned cpus;
    uint64_t tables; /* the memory that the list of inputs and the key map use */
};

/* Uses --memory and --threads if given, else the lowest limit of the kernel, cgroups and Slurm. */
int rank_limits_find(struct rank_limits *limits, const struct spec *spec, struct error *error);

/* How many more bytes the tables may take. */
uint64_t rank_limits_table_room(const struct rank_limits *limits);

struct thread_limits {
    unsigned threads; /* at least one */
    size_t sorting;   /* the memory that each thread may use for sorting */
};

/* The number of threads for `items` work items that fits the limits. libarchive holds a zip's
 * directory in memory, so `zip_size` is the size of the largest zip that is read or written, or
 * 0. */
struct thread_limits rank_limits_divide(const struct rank_limits *limits, uint64_t items,
                                        uint64_t zip_size);
