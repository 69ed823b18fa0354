/* SPDX-License-Identifier: MIT */
#include "common/os/process.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/os/file.h"

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif

char *process_file(pid_t pid, const char *name, size_t limit, size_t *length)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    return file_read(path, limit, length, NULL);
}

bool process_read(pid_t pid, struct process *process)
{
    char *line = process_file(pid, "stat", 4096, NULL);
    bool found = line && procfs_stat(line, process);

    free(line);
    return found;
}

/* Each thread has a file of the children that it forked. On a kernel without those files, scan all
 * of /proc. */
static size_t add_children(pid_t parent, bool has_children_files, pid_t *pids, size_t count,
                           size_t max)
{
    char path[64] = "/proc";

    if (has_children_files)
        snprintf(path, sizeof(path), "/proc/%d/task", parent);

    DIR *directory = opendir(path);

    for (struct dirent *entry; directory && count < max && (entry = readdir(directory));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        struct process process;

        if (id > 0 && has_children_files) {
            snprintf(path, sizeof(path), "task/%d/children", id);

            char *list = process_file(parent, path, 1 << 20, NULL);

            count += procfs_children(list ? list : "", pids + count, max - count);
            free(list);
        } else if (id > 0 && process_read(id, &process) && process.parent == parent) {
            pids[count++] = id;
        }
    }
    if (directory)
        closedir(directory);
    return count;
}

size_t process_tree(pid_t root, pid_t *pids, size_t max)
{
    bool has_children_files = access("/proc/thread-self/children", F_OK) == 0;
    size_t count = 0;

    if (max > 0)
        pids[count++] = root;
    for (size_t i = 0; i < count && count < max; i++)
        count = add_children(pids[i], has_children_files, pids, count, max);
    return count;
}

int process_pidfd(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

void process_close_from(int first)
{
    struct rlimit limit;

    if (syscall(SYS_close_range, first, ~0U, 0) == 0 || getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return;
    for (int fd = first; (rlim_t)fd < limit.rlim_cur; fd++)
        close(fd);
}
