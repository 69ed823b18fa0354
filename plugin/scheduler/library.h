/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>

/* The scheduler plugins are shims around one library, which only slurmctld loads. This struct is
 * its only export. Each `type` is a plugin type, such as "preempt/qos". */
struct library {
    /* Loads Slurm's own plugin of that type, if any. Returns 0, or logs an error and returns -1. */
    int (*attach)(const char *type);
    void (*detach)(const char *type);

    /* Looks up a function of the plugin's interface: our override, else Slurm's own. */
    void *(*find)(const char *type, const char *name);
};

extern const struct library mesh_scheduler;

/* A function of a plugin's interface that we override. */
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
