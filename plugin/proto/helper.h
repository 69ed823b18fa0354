/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <stdbool.h>

#include "paths.h"

/* spank_mesh.so links only libc, so it runs smesh-helper for whatever needs libslurm or the job's
 * controller. They exchange packets on a SOCK_SEQPACKET socket, which the helper has as HELPER_FD.
 *
 * smesh-helper mesh JOB STEP TOKEN ATTEMPT OWNER-PID active|passive launched|plain
 *     Runs beside a mesh's srun. It opens the mesh, prints the controller's messages, and restarts
 *     the controller. OWNER-PID is the srun or launcher that made the job, or 0 if neither did.
 *
 * smesh-helper job OWNER-PID
 *     Serves a job that has options of its own. It reads one request, and answers HELPER_DONE or
 *     HELPER_ERROR. A controller that it has started, it restarts until OWNER-PID exits.
 *
 * smesh-helper query suspects|avoid|reclaim
 *     Answers HELPER_DONE with the user's suspect nodes, or with the reason why the scheduler
 * cannot avoid nodes or reclaim a job ("" if it can). It exits after HELPER_QUERY_SECONDS. */
#define HELPER_PROGRAM MESH_LIBEXECDIR "/smesh-helper"
#define HELPER_FD 3
#define HELPER_QUERY_SECONDS 2

enum helper_packet_type {
    /* From the helper. */
    HELPER_VARIABLE = 'v', /* "NAME=VALUE", for srun to send to the nodes; precedes the ticket */
    HELPER_TICKET = 't',   /* ticket_encode: the ranks may start */
    HELPER_QUIT = 'q',     /* an exit code: end srun now, since it is waiting for a lost node */
    HELPER_DONE = 'd',     /* the result; from `mesh`, an exit code that replaces srun's, or 0 */
    HELPER_ERROR = 'r',    /* an error message; from `mesh`, the ranks must not start */

    /* To `mesh`. */
    HELPER_SRUN_EXITING = 'e',

    /* To `job`. Each has two numbers. */
    HELPER_START_FOR_JOB = 'j',    /* "JOB 0": start that job's controller */
    HELPER_START_FOR_SALLOC = 'a', /* "SESSION WALL-TIME": the same for a salloc --no-shell */
    HELPER_STEP_STARTED = 's',     /* "JOB STEP": tell the controller which nodes are busy */
};

/* Only `type` and the used part of `text` are sent. */
struct helper_packet {
    char type;
    char text[32767];
};

bool helper_packet_send(int fd, enum helper_packet_type type, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Returns the packet's type, or 0 if the socket is closed or the timeout (-1 for none) expires. */
char helper_packet_receive(int fd, struct helper_packet *packet, int timeout_ms);
