/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "plugin/proto/helper.h"

/* Starts smesh-helper and talks to it. plugin/proto/helper.h describes its three modes. */

/* The arguments of `smesh-helper mesh`. */
struct helper_args {
    uint32_t job;
    uint32_t step;
    char token[33];
    uint32_t attempt;
    pid_t owner_pid;
    bool passive;
    bool launched;
};

/* Starts `smesh-helper mesh`, and restarts it whenever it dies. Sets ENV_TICKET, or exits if the
 * mesh is refused. If the helper fails or is slow, the ranks start untracked. */
void helper_open_mesh(const struct helper_args *args);

/* Waits until the helper has printed its last messages. Makes srun exit with the code of an aborted
 * mesh. */
void helper_close_mesh(void);

/* Starts `smesh-helper job`. Returns its socket, or logs an error and returns -1. */
int helper_start_job(pid_t owner_pid, char **environment);

/* Sends the request, waits for the reply and closes `fd`. Returns NULL, or an error message that
 * may point into `reply`. */
const char *helper_call_job(int fd, enum helper_packet_type type, const char *request,
                            struct helper_packet *reply);

/* Runs `smesh-helper query`. The answer's text is empty on failure. Returns false on a timeout. */
bool helper_query(const char *question, struct helper_packet *answer);
