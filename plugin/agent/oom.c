/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/agent/oom.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/os/file.h"
#include "common/os/process.h"

#define FILE_MAX 16384

struct oom {
    char counter[512];
    uint64_t claimed;
    struct oom *next;
};

static bool find_counter(struct oom *oom, const char *cgroups)
{
    char group[sizeof(oom->counter) - 64];
    int version = procfs_memory_cgroup(cgroups, group, sizeof(group));

    if (version == 0 || !strstr(group, "/step_"))
        return false;
    if (version == 1) {
        snprintf(oom->counter, sizeof(oom->counter), "/sys/fs/cgroup/memory%s/memory.oom_control",
                 group);
        return true;
    }
    /* Slurm removes a task's own cgroup when it exits; the one above also counts its kills. */
    char *task = strstr(group, "/task_");

    if (task)
        *task = '\0';
    snprintf(oom->counter, sizeof(oom->counter), "/sys/fs/cgroup%s/memory.events", group);
    return true;
}

static struct oom *intern(const struct oom *wanted)
{
    static struct oom *known;
    struct oom *oom = known;

    while (oom && strcmp(oom->counter, wanted->counter) != 0)
        oom = oom->next;
    if (!oom && (oom = malloc(sizeof(*oom)))) {
        *oom = *wanted;
        oom->next = known;
        known = oom;
    }
    return oom;
}

struct oom *oom_watch(pid_t pid)
{
    struct oom oom = {0};
    char *cgroups = process_cgroups(pid);
    bool found = cgroups && find_counter(&oom, cgroups);

    free(cgroups);
    return found ? intern(&oom) : NULL;
}

bool oom_claim(struct oom *oom)
{
    char *counts = oom ? file_read(oom->counter, FILE_MAX, NULL, NULL) : NULL;
    bool struck = counts && procfs_count(counts, "oom_kill ") > oom->claimed;

    if (struck)
        oom->claimed++;
    free(counts);
    return struck;
}
