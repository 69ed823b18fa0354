/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/proto/board.h"

/* A thread of slurmstepd that copies each rank's stderr to Slurm, unchanged, and keeps its tail on
 * the board. It is not a process, because killing that would cut off the ranks' output. Every
 * function but start accepts NULL. */
struct stderr_relay;

/* `count` is the number of slots. */
struct stderr_relay *stderr_relay_start(struct board *board, uint32_t count);

/* In a task's process: sends its stderr through the relay, if that is Slurm's pipe. A terminal or a
 * file is not relayed; a file's path is stored in the slot. */
void stderr_relay_attach(const struct stderr_relay *relay, struct slot *slot, uint32_t local);

/* Returns when all that the rank has written so far is in its tail, or after a second. Call it at
 * most once for each slot. */
void stderr_relay_drain(const struct stderr_relay *relay, uint32_t local);

void stderr_relay_destroy(struct stderr_relay *relay);
