/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "contrib/reshard/spec.h"

/* What one rank may use. */
struct budget {
    uint64_t memory;
    unsigned cpus;
    uint64_t tables; /* how much of the memory the list of inputs and the key map hold */
};

/* Takes the spec's word, or asks the kernel, the cgroups and Slurm, and believes the least. */
int budget_find(struct budget *budget, const struct spec *spec, struct error *error);

/* How many more bytes the tables may take. */
uint64_t budget_table_room(const struct budget *budget);

struct allotment {
    unsigned threads; /* at least one */
    size_t sorting;   /* the memory that each may give to sorting */
};

/* As many threads as help with `tasks` tasks, and fit. libarchive holds the directory of a zip in
 * memory, so `zip_size` is the size of the largest one that a task reads or writes, or 0. */
struct allotment budget_allot(const struct budget *budget, uint64_t tasks, uint64_t zip_size);
