/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <inttypes.h>
#include <stdio.h>

#include "paths.h"

/* How a job's controller is started, and how it is reached on its own host.
 *
 *     smesh-controller JOB OWNER-PID
 *
 * It exits when the process OWNER-PID does; with 0, when Slurm says that the job is over. It closes
 * CONTROLLER_READY_FD once it is ready or has lost the host's election to another controller. If it
 * cannot run, it first writes an error message there. */
#define CONTROLLER_PROGRAM MESH_LIBEXECDIR "/smesh-controller"
#define CONTROLLER_READY_FD 3

/* The local socket is an abstract SOCK_SEQPACKET socket. Binding it wins the election. */
struct local_socket_name {
    char text[100];
};

static inline struct local_socket_name local_socket_name(const char *cluster, uint32_t job)
{
    struct local_socket_name name;

    snprintf(name.text, sizeof(name.text), "slurm-mesh/%.63s/%" PRIu32, cluster, job);
    return name;
}

/* The one-byte requests on the local socket. */
enum {
    LOCAL_SOCKET_GET_ENDPOINT = 'w', /* the reply is an `endpoint`, as JSON: see client.def */
    LOCAL_SOCKET_JOB_ENDED = 'e'     /* the controller disconnects after its last Comment */
};
