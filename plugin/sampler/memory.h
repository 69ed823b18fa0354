/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Reads another process's memory while it runs. */

/* Returns how many bytes could be read before the first hole; 0 with errno set for none. */
size_t memory_read(pid_t pid, uint64_t address, void *into, size_t count);

/* Folds bytes of our own into `hash`. */
uint64_t memory_fold(uint64_t hash, const void *bytes, size_t count);

/* Folds in the first megabytes of a range, leaving out pages that the process has not touched:
 * reading those would allocate them. */
uint64_t memory_fold_range(uint64_t hash, pid_t pid, uint64_t address, uint64_t count);

struct memory_range {
    uint64_t start;
    uint64_t size;
};

/* As far as the main thread's stack has grown; empty if that cannot be told. */
struct memory_range memory_main_stack(pid_t pid);

/* A hash of the shared memory in which libraries such as MPI queue their messages. */
uint64_t memory_hash_shared(pid_t pid);
