/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/agent/oom.h"

#include <stdlib.h>
#include <string.h>

#include "common/os/file.h"
#include "common/os/process.h"

#define FILE_MAX 16384

struct oom {
    int version;
    char group[512];
    uint64_t claimed;
    struct oom *next;
};

static bool find_group(struct oom *oom, const char *cgroups)
{
    oom->version = procfs_memory_cgroup(cgroups, oom->group, sizeof(oom->group));

    /* Slurm removes a task's own cgroup when it exits; the one above also counts its kills. */
    char *task = oom->version == 2 ? strstr(oom->group, "/task_") : NULL;

    if (task)
        *task = '\0';
    return oom->version != 0 && strstr(oom->group, "/step_");
}

static char *read_counts(const struct oom *oom)
{
    char path[PATH_MAX];
    bool found = oom->version == 1
                     ? process_cgroup_file("memory", oom->group, "memory.oom_control", path)
                     : process_cgroup_file(NULL, oom->group, "memory.events", path);

    return found ? file_read(path, FILE_MAX, NULL, NULL) : NULL;
}

static struct oom *intern(struct oom **known, const struct oom *wanted)
{
    struct oom *oom = *known;

    while (oom && strcmp(oom->group, wanted->group) != 0)
        oom = oom->next;
    if (!oom && (oom = malloc(sizeof(*oom)))) {
        *oom = *wanted;
        oom->next = *known;
        *known = oom;
    }
    return oom;
}

struct oom *oom_watch(struct oom **known, pid_t pid)
{
    struct oom oom = {0};
    char *cgroups = process_cgroups(pid);
    bool found = cgroups && find_group(&oom, cgroups);

    free(cgroups);
    return found ? intern(known, &oom) : NULL;
}

bool oom_claim(struct oom *oom)
{
    char *counts = oom ? read_counts(oom) : NULL;
    bool struck = counts && procfs_count(counts, "oom_kill ") > oom->claimed;

    if (struck)
        oom->claimed++;
    free(counts);
    return struck;
}
