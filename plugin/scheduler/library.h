/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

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
