/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>

/* Describes how we wrap one of Slurm's plugins.
 *
 * A function of the plugin's interface that we override: */
struct wrapped_function {
    const char *name;
    void *ours;
    void **stock; /* receives Slurm's function, or NULL if it has no such plugin */
};

/* The select or the preempt plugin. `stock` is the handle of Slurm's own. */
struct wrapper {
    const struct wrapped_function *functions; /* ends with {0} */
    void (*clear)(void); /* frees our state when the plugin is unloaded; may be NULL */
    void *stock;
    bool attached;
};

extern struct wrapper select_wrapper;
extern struct wrapper preempt_wrapper;
