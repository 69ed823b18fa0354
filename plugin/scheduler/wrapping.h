/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>

/* A function of a plugin's interface that we take over. */
struct wrapped {
    const char *name;
    void *ours;
    void **stock; /* gets Slurm's, or NULL if there is no such plugin */
};

/* One kind of plugin, and the one of Slurm's that is loaded behind it. */
struct wrapping {
    const struct wrapped *functions; /* ends with {0} */
    void *stock;
    bool attached;
};

extern struct wrapping select_wrapping;
extern struct wrapping preempt_wrapping;
