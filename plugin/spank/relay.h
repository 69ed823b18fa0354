/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/proto/board.h"

/* A thread of slurmstepd that copies each rank's stderr on to Slurm, byte for byte, and keeps the
 * last of it on the board. It parses nothing. A process could not do this safely: when it was
 * killed, the ranks' output would stop. All but relay_start accept NULL. */
struct relay;

/* `count` is the number of slots. */
struct relay *relay_start(struct board *board, uint32_t count);

/* In a task's process: sends its stderr through the relay, if that is Slurm's pipe. A terminal is
 * left alone, and so is a file, whose path is noted in the slot. */
void relay_attach(const struct relay *relay, struct slot *slot, uint32_t local);

/* Returns when all that the rank has written so far is in its tail, or after a second. Once for
 * each slot. */
void relay_drain(const struct relay *relay, uint32_t local);

void relay_destroy(struct relay *relay);
