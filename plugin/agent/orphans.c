/* SPDX-License-Identifier: GPL-2.0-or-later */
/* NOTIFY_SOCKET says which rank a process came from. That alone proves nothing, since a whole
 * environment can be carried into another job. So the process must also show something that only
 * fork passes on: the step's cgroup, its session, or the pipe of the rank's output. */
#include "plugin/agent/orphans.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/os/cgroup.h"
#include "common/os/process.h"
#include "common/text/prefix.h"
#include "plugin/proto/variables.h"

#define ENVIRONMENT_MAX (4 << 20)

static struct rank *find_rank(struct agent *agent, pid_t pid)
{
    char prefix[128];
    size_t length = 0;
    size_t prefix_length =
        (size_t)snprintf(prefix, sizeof(prefix), ENV_NOTIFY_SOCKET "=@%s/", agent->board->sockets);
    char *environment = process_file(pid, "environ", ENVIRONMENT_MAX, &length);
    const char *found = environment ? memmem(environment, length, prefix, prefix_length) : NULL;
    unsigned long local = found ? strtoul(found + prefix_length, NULL, 10) : agent->rank_count;

    free(environment);
    return local < agent->rank_count ? &agent->ranks[local] : NULL;
}

/* Each slurmstepd has a session of its own, and so has a rank on a terminal. */
static bool is_in_step_session(const struct rank *rank, pid_t pid)
{
    pid_t session = getsid(pid);

    return session > 0 && (session == rank->slot->session || session == rank->pid);
}

/* The step cannot end while such a process lives. readlink is used because stat could block. */
static bool holds_output(const struct rank *rank, pid_t pid)
{
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        char path[48];
        char target[48] = "";

        snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, fd);
        if (readlink(path, target, sizeof(target) - 1) < 0 || !starts_with(target, "pipe:["))
            continue;

        ino_t pipe = strtoul(target + strlen("pipe:["), NULL, 10);

        if (pipe == rank->slot->pipes[0] || pipe == rank->slot->pipes[1])
            return true;
    }
    return false;
}

void orphans_visit(struct agent *agent, orphan_visitor *visit, void *arg)
{
    DIR *processes = opendir("/proc");

    for (struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct rank *rank = pid > 0 ? find_rank(agent, pid) : NULL;

        /* Under proctrack/cgroup, the agent is in the step's cgroup too. */
        if (rank && (is_in_step_session(rank, pid) || cgroup_same_step(getpid(), pid) ||
                     holds_output(rank, pid)))
            visit(rank, pid, arg);
    }
    if (processes)
        closedir(processes);
}
