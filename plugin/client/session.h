/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include <jansson.h>

#include "common/text/error.h"
#include "plugin/client/discover.h"
#include "plugin/slurm/job.h"

/* A blocking, authenticated connection to a job's controller. */
struct session;

/* Connects to the controller of the job that squeue calls `job`. Where there is none, returns NULL
 * with errno ESRCH. */
struct session *session_find(const char *job, struct error *error);

/* The same, but starts the controller on this host if the job runs and has none. `owner_pid` is the
 * process that exits with the job, or 0 to look for it among the caller's ancestors. `restarts` is
 * the job's restart count in an earlier session: if it has been requeued since, errno is ESRCH. */
#define SESSION_ANY_RUN (-1)
struct session *session_start(const char *job, pid_t owner_pid, int64_t restarts,
                              struct error *error);

void session_close(struct session *session);

const struct endpoint *session_endpoint(const struct session *session);

/* Asks for a heartbeat. Returns the time, on the steady clock, when data last arrived. */
int64_t session_ping(struct session *session);

/* Sends a request from MESSAGE_PACK, whose reference it takes, and returns the reply for
 * MESSAGE_UNPACK. Returns NULL with errno EINVAL if the controller refused, ETIMEDOUT on a timeout,
 * or another value if the connection is lost. */
json_t *session_call(struct session *session, json_t *request, int64_t timeout,
                     struct error *error);

/* The next message that the controller pushed. NULL with errno ETIMEDOUT when the steady clock
 * reaches `deadline`, EINTR when `wake` (a descriptor, or -1) is readable, or ECONNRESET if the
 * connection is lost. */
json_t *session_receive(struct session *session, int wake, int64_t deadline);
