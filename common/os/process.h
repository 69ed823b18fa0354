/* SPDX-License-Identifier: MIT */
#pragma once

/* Inspects running processes through /proc and pidfds. */

#include "common/os/procfs.h"

/* Reads /proc/PID/NAME as file_read does. */
char *process_file(pid_t pid, const char *name, size_t limit, size_t *length);

/* Returns false if there is no such process. */
bool process_read(pid_t pid, struct process *process);

/* Stores `root` and then its descendants, parents first. Returns how many, up to `max`. */
size_t process_tree(pid_t root, pid_t *pids, size_t max);

/* A pidfd, which becomes readable when the process ends; or -1, as always before Linux 5.3. */
int process_pidfd(pid_t pid);

/* Closes every descriptor from `first` on. Safe between fork and exec. */
void process_close_from(int first);
