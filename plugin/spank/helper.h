/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <slurm/spank.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "plugin/proto/helper.h"

/* Starts smesh-helper and talks to it. plugin/proto/helper.h describes its three modes. */

/* Starts `smesh-helper mesh`, and restarts it whenever it dies. Sets ENV_TICKET, or exits if the
 * mesh is refused. If the helper fails or is slow, the ranks start untracked. */
void helper_open_mesh(spank_t spank, bool passive, bool owns_job);

/* Waits until the helper has printed its last messages. Makes srun exit with the code of an aborted
 * mesh. */
void helper_close_mesh(void);

/* Starts `smesh-helper job`. Returns its socket, or logs an error and returns -1. */
int helper_start_job(pid_t owner_pid, char **environment);

/* Sends the request's two numbers, waits for the reply and closes `fd`, which may be -1. Logs an
 * error if a controller was to start and did not. */
void helper_call_job(int fd, enum helper_packet_type type, uint32_t first, int64_t second);

/* Runs `smesh-helper query`. The answer's text is empty on failure. Returns false on a timeout. */
bool helper_query(const char *question, struct helper_packet *answer);
