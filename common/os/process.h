/* SPDX-License-Identifier: MIT */
#pragma once

/* Inspects running processes through /proc and pidfds. */

#include <linux/limits.h>

#include "common/os/procfs.h"

/* Reads /proc/PID/NAME as file_read does. */
char *process_file(pid_t pid, const char *name, size_t limit, size_t *length);

/* Returns false if there is no such process. */
bool process_read(pid_t pid, struct process *process);

/* Stores `root` and then its descendants, parents first. Returns how many, up to `max`. */
size_t process_tree(pid_t root, pid_t *pids, size_t max);

/* The text of its /proc/PID/cgroup, to be freed, or NULL. */
char *process_cgroups(pid_t pid);

/* The path of a group's file, wherever its `controller` of version 1 is mounted; or, for NULL, the
 * tree of version 2. Returns false if that is not mounted. */
bool process_cgroup_file(const char *controller, const char *group, const char *name,
                         char path[static PATH_MAX]);

/* Whether cgroup v2 holds it frozen. */
bool process_is_frozen(pid_t pid);

/* A pidfd, which becomes readable when the process ends; or -1, as always before Linux 5.3. */
int process_watch(pid_t pid);

/* Closes every descriptor from `first` on. Safe between fork and exec. */
void process_close_from(int first);
