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

/* How many threads help with `tasks` tasks, and fit. At least one. */
unsigned budget_threads(const struct budget *budget, uint64_t tasks);

/* How much each of `threads` threads may give to sorting, besides its buffers and codecs. */
size_t budget_for_sorting(const struct budget *budget, unsigned threads);
