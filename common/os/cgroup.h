/* SPDX-License-Identifier: MIT */
#pragma once

/* Finds a process's cgroup and that cgroup's files, under cgroup v1 or v2. */

#include <stdbool.h>
#include <sys/types.h>

#include "common/os/path.h"

struct cgroup {
    int version;            /* 1 or 2 */
    const char *controller; /* as passed in; not copied */
    char name[512];         /* its path in the hierarchy. Cut it at a '/' to get an ancestor */
};

/* Finds the cgroup in the v1 hierarchy of `controller` ("memory", "freezer"), or else in the v2
 * hierarchy. Returns false if there is none, or its name is too long. */
bool cgroup_of(pid_t pid, const char *controller, struct cgroup *cgroup);

/* The same from the text of /proc/PID/cgroup. */
bool cgroup_parse(const char *text, const char *controller, struct cgroup *cgroup);

/* The path of one of the cgroup's files. It is "", which cannot be opened, if the hierarchy is not
 * mounted. Each call reads the mount table. */
struct path cgroup_file(const struct cgroup *cgroup, const char *file);

/* Whether cgroup v2 has frozen the process. */
bool cgroup_is_frozen(pid_t pid);

/* Whether, in any hierarchy, both processes are in or below the cgroup of one Slurm step. */
bool cgroup_same_step(pid_t first, pid_t second);

/* The same from two texts of /proc/PID/cgroup. */
bool cgroup_texts_same_step(const char *first, const char *second);
