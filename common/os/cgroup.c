/* SPDX-License-Identifier: MIT */
#include "common/os/cgroup.h"

#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/os/file.h"
#include "common/os/process.h"
#include "common/text/prefix.h"

#define CGROUP_FILE_MAX 16384

/* A line is "ID:CONTROLLER:NAME", with an empty controller for v2. */
static bool find_name(const char *text, const char *controller, struct cgroup *cgroup)
{
    for (const char *line = text; *line; line = skip_line(line)) {
        const char *name = skip_prefix(line + strspn(line, "0123456789"), ":");

        if (name && (name = skip_prefix(name, controller)) && (name = skip_prefix(name, ":")))
            return snprintf(cgroup->name, sizeof(cgroup->name), "%.*s", (int)strcspn(name, "\n"),
                            name) < (int)sizeof(cgroup->name);
    }
    return false;
}

bool cgroup_parse(const char *text, const char *controller, struct cgroup *cgroup)
{
    cgroup->controller = controller;
    cgroup->version = find_name(text, controller, cgroup) ? 1 : 2;
    return cgroup->version == 1 || find_name(text, "", cgroup);
}

bool cgroup_of(pid_t pid, const char *controller, struct cgroup *cgroup)
{
    char *text = process_file(pid, "cgroup", CGROUP_FILE_MAX, NULL);
    bool found = text && cgroup_parse(text, controller, cgroup);

    free(text);
    return found;
}

struct path cgroup_file(const struct cgroup *cgroup, const char *file)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    struct mntent mount;
    char line[PATH_MAX];
    bool found = false;

    while (!found && mounts && getmntent_r(mounts, &mount, line, sizeof(line)))
        found = cgroup->version == 1
                    ? strcmp(mount.mnt_type, "cgroup") == 0 && hasmntopt(&mount, cgroup->controller)
                    : strcmp(mount.mnt_type, "cgroup2") == 0;
    if (mounts)
        endmntent(mounts);
    return found ? path_format("%s%s/%s", mount.mnt_dir, cgroup->name, file) : (struct path){""};
}

bool cgroup_is_frozen(pid_t pid)
{
    struct cgroup cgroup;

    if (!cgroup_of(pid, "memory", &cgroup) || cgroup.version != 2)
        return false;

    char *events =
        file_read(cgroup_file(&cgroup, "cgroup.events").text, CGROUP_FILE_MAX, NULL, NULL);
    bool frozen = events && procfs_count(events, "frozen ") == 1;

    free(events);
    return frozen;
}

static bool is_in_or_below(const char *text, const char *cgroup_line, size_t length)
{
    for (const char *line = text; *line; line = skip_line(line)) {
        if (strncmp(line, cgroup_line, length) == 0 && strchr("/\n", line[length]))
            return true;
    }
    return false;
}

bool cgroup_texts_same_step(const char *first, const char *second)
{
    for (const char *line = first; *line; line = skip_line(line)) {
        const char *step = memmem(line, strcspn(line, "\n"), "/step_", strlen("/step_"));

        if (step &&
            is_in_or_below(second, line, (size_t)(step - line) + 1 + strcspn(step + 1, "/\n")))
            return true;
    }
    return false;
}

bool cgroup_same_step(pid_t first, pid_t second)
{
    char *first_text = process_file(first, "cgroup", CGROUP_FILE_MAX, NULL);
    char *second_text = process_file(second, "cgroup", CGROUP_FILE_MAX, NULL);
    bool same = first_text && second_text && cgroup_texts_same_step(first_text, second_text);

    free(first_text);
    free(second_text);
    return same;
}
