/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The count of out-of-memory kills in the cgroup that Slurm has made for a rank. */
struct oom;

/* NULL where Slurm does not confine memory. Call it while the process lives. Ranks of one cgroup
 * share the result, which is never freed. */
struct oom *oom_watch(struct oom **known, pid_t pid);

/* Whether the kernel has made a kill there that no earlier call has claimed. Accepts NULL. */
bool oom_claim(struct oom *oom);
