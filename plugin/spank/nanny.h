/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>

#include "plugin/proto/board.h"

/* A thread of slurmstepd that starts the step's agent, and again when it dies or stops. It reads
 * nothing from it but single fixed bytes. All but nanny_create accept NULL, and all but
 * nanny_create and nanny_destroy also work in a process that shares only slurmstepd's memory. */
struct nanny;

/* Names the board's sockets. Returns NULL if there can be no agent. */
struct nanny *nanny_create(spank_t spank, struct board *board, int board_fd, int64_t lost);

/* Has the first agent started. */
void nanny_launch(struct nanny *nanny);

/* From now on, agents are signalled and killed with this task. Once, and as root. It returns
 * when the sockets are open and the first agent has been exec'ed, or after 2 s. */
void nanny_join(struct nanny *nanny, pid_t task);

/* Tells the agent that the board has changed. Never blocks, and works in a task's process. */
void nanny_ring(const struct nanny *nanny);

/* Waits until the agent has reported the end, or cannot: for at most `grace` and a few seconds. */
void nanny_finish(struct nanny *nanny, int64_t grace);

void nanny_destroy(struct nanny *nanny);
