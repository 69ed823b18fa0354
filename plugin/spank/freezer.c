/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "plugin/spank/freezer.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/os/file.h"
#include "common/os/process.h"

#define GROUP_MAX 512

/* The files stay open, since slurmstepd lends its effective id to the user now and then. */
struct freezer {
    int inside;
    int outside;
    int state;
    pid_t member; /* or 0 */
};

static bool find_group(pid_t pid, char group[static GROUP_MAX])
{
    char *cgroups = process_cgroups(pid);
    bool found = cgroups && procfs_freezer_cgroup(cgroups, group, GROUP_MAX);

    free(cgroups);
    return found;
}

static int open_in(const char *group, const char *name, int mode)
{
    char path[PATH_MAX];

    return process_cgroup_file("freezer", group, name, path) ? open(path, mode | O_CLOEXEC) : -1;
}

struct freezer *freezer_open(pid_t task)
{
    char ours[GROUP_MAX];
    char theirs[GROUP_MAX];

    if (!find_group(getpid(), ours) || !find_group(task, theirs) ||
        strncmp(theirs, ours, strlen(ours)) != 0 || theirs[strlen(ours)] != '/')
        return NULL;

    struct freezer *freezer = calloc(1, sizeof(*freezer));

    if (!freezer)
        return NULL;
    freezer->inside = open_in(theirs, "cgroup.procs", O_WRONLY);
    freezer->outside = open_in(ours, "cgroup.procs", O_WRONLY);
    freezer->state = open_in(theirs, "freezer.state", O_RDONLY);
    if (freezer->inside >= 0 && freezer->outside >= 0 && freezer->state >= 0)
        return freezer;
    freezer_close(freezer);
    return NULL;
}

bool freezer_is_frozen(const struct freezer *freezer)
{
    char letter = 0;

    return pread(freezer->state, &letter, 1, 0) != 1 || letter != 'T';
}

void freezer_add(const struct freezer *freezer, pid_t pid)
{
    dprintf(freezer->inside, "%d", pid);
}

bool freezer_keep(struct freezer *freezer, pid_t agent, bool must_run)
{
    bool thawed = !freezer_is_frozen(freezer);
    pid_t member = thawed ? agent : 0;

    if ((thawed || must_run) && freezer->member != member) {
        freezer->member = member;
        dprintf(thawed ? freezer->inside : freezer->outside, "%d", agent);
    }
    return freezer->member != agent;
}

void freezer_close(struct freezer *freezer)
{
    if (!freezer)
        return;

    const int fds[] = {freezer->inside, freezer->outside, freezer->state};

    file_close_all(fds, sizeof(fds) / sizeof(*fds));
    free(freezer);
}
