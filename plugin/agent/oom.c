/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/agent/oom.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/os/file.h"

#define FILE_MAX 16384

struct oom {
    char counter[512];
    long claimed;
    struct oom *next;
};

/* A line of /proc/PID/cgroup is "ID:CONTROLLERS:PATH", with no controllers for version 2. */
static bool find_counter(struct oom *oom, char *line)
{
    strsep(&line, ":");

    const char *controllers = strsep(&line, ":");

    if (!line || !strstr(line, "/step_"))
        return false;
    if (strcmp(controllers, "memory") == 0) {
        snprintf(oom->counter, sizeof(oom->counter), "/sys/fs/cgroup/memory%s/memory.oom_control",
                 line);
        return true;
    }
    /* Slurm removes a task's own cgroup when it exits; the one above also counts its kills. */
    char *task = strstr(line, "/task_");

    if (task)
        *task = '\0';
    snprintf(oom->counter, sizeof(oom->counter), "/sys/fs/cgroup%s/memory.events", line);
    return *controllers == '\0';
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
    char path[32];
    bool found = false;

    snprintf(path, sizeof(path), "/proc/%d/cgroup", pid);

    char *lines = file_read(path, FILE_MAX, NULL, NULL);

    for (char *rest = lines; rest && !found;)
        found = find_counter(&oom, strsep(&rest, "\n"));
    free(lines);
    return found ? intern(&oom) : NULL;
}

bool oom_claim(struct oom *oom)
{
    char *counts = oom ? file_read(oom->counter, FILE_MAX, NULL, NULL) : NULL;
    const char *count = counts ? strstr(counts, "\noom_kill ") : NULL;
    bool struck = count && strtol(count + strlen("\noom_kill "), NULL, 10) > oom->claimed;

    if (struck)
        oom->claimed++;
    free(counts);
    return struck;
}
