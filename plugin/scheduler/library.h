/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* The scheduler plugins are shims round one library, which only slurmctld loads. This is all that
 * it exports. Each `type` is a plugin's, such as "preempt/qos". */
struct library {
    /* Loads Slurm's own plugin of that type, if it has one. Returns 0, or logs why not. */
    int (*attach)(const char *type);
    void (*detach)(const char *type);

    /* A function of the plugin's interface: ours, else that of Slurm's plugin. */
    void *(*find)(const char *type, const char *name);
};

extern const struct library mesh_scheduler;
