/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Reads another process's memory while it runs. */

/* Returns how many bytes could be read before the first hole; 0 with errno set for none. */
size_t memory_read(pid_t pid, uint64_t address, void *into, size_t count);

/* Adds bytes of our own to `hash`. */
uint64_t memory_hash(uint64_t hash, const void *bytes, size_t count);

/* Adds the first 4 MiB of a range to `hash`. It skips pages that the process has not touched, since
 * reading them would allocate them. */
uint64_t memory_hash_range(uint64_t hash, pid_t pid, uint64_t address, uint64_t count);

/* A hash of the shared memory in which libraries such as MPI queue their messages. */
uint64_t memory_hash_shared(pid_t pid);

/* When each part of a main thread's stack last changed. It needs no registers, so it can be kept
 * for a thread that must not be stopped yet. If that thread is later found in a wait, it dates the
 * wait. */
struct memory_history;

/* Compares the stack with the last copy, and keeps a new one. Takes over `history`, which is NULL
 * at first. Returns NULL if the stack cannot be read. */
struct memory_history *memory_history_update(struct memory_history *history, pid_t pid,
                                             int64_t now);
void memory_history_destroy(struct memory_history *history);

/* The time of the last update that found a change at or above `address`; the first update counts as
 * one. Returns 0 if `history` is NULL, or the address is not in the stack's top 512 KiB. */
int64_t memory_history_changed(const struct memory_history *history, uint64_t address);
