/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "tests/sim/model.h"

/* Scripted ranks, their supervisors under `respawn`, and what /proc and smesh-sampler show of them.
 */

#define SIM_PEER_ERROR "RuntimeError: Connection closed by peer"

/* For slurmstepd. Returns the task: the rank's process, or its supervisor. */
struct sim_process *sim_start_task(struct sim_rank *rank);

/* These do nothing to a rank that is not running. `last_words` go to its stderr, or are NULL. */
void sim_exit_rank(struct sim_rank *rank, int exit_code, const char *last_words);
void sim_crash_rank(struct sim_rank *rank, int signal);
void sim_notify(struct sim_rank *rank, const char *message);

/* The rank stops making progress, and the others wait for it; until sim_unstall_rank. */
void sim_stall_rank(struct sim_rank *rank);
void sim_unstall_rank(struct sim_rank *rank);
