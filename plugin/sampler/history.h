/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* When each part of a main thread's stack last changed. It needs no registers, so it can be kept
 * for a thread that must not be stopped yet. Once that is found in a wait, it tells since when. */
struct history;

/* Compares the stack with the last look, and keeps a copy. `history` is NULL at first, and is taken
 * over. Returns NULL if the stack cannot be read. */
struct history *history_update(struct history *history, pid_t pid, int64_t now);
void history_destroy(struct history *history);

/* The last look that found a change at or above `address`. The first look counts as one. 0 if that
 * is unknown: `history` is NULL, or the address is not in the stack's top 512 KiB. */
int64_t history_changed(const struct history *history, uint64_t address);
